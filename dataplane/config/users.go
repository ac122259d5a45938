package config

import (
	"errors"
	"fmt"
	"io"
)

const usersVersion = 1

// UsersFile is the file that access.usersFile names:
//
//	version: 1
//	users:
//	  - {key: orders, secret: ..., send: ["orders-*"]}
type UsersFile struct {
	// Version may be left out.
	Version int    `yaml:"version"`
	Users   []User `yaml:"users"`
}

// NewUsersFile returns a file of this version.
func NewUsersFile(users ...User) UsersFile { return UsersFile{Version: usersVersion, Users: users} }

// ReadUsers reads a UsersFile. Its errors quote no secret.
func ReadUsers(r io.Reader) ([]User, error) {
	file := NewUsersFile()
	switch err := readDocument(r, &file); {
	case err != nil:
		return nil, err
	case file.Version != usersVersion:
		return nil, fmt.Errorf("the file has version %d, and this server reads version %d", file.Version, usersVersion)
	case file.Users == nil:
		// An editor that has been cut short must not shut everybody out.
		return nil, errors.New("the file lists no users: if that is meant, write users: []")
	}
	return file.Users, nil
}

// Credentials is the file from which a command takes a user's key and secret.
type Credentials struct {
	Key    string `yaml:"key"`
	Secret Secret `yaml:"secret"`
}

// ReadCredentials reads such a file. Its errors quote no secret.
func ReadCredentials(r io.Reader) (c Credentials, err error) {
	if err = readDocument(r, &c); err == nil && (c.Key == "" || c.Secret == "") {
		err = errors.New(`the file needs a line "key: KEY" and a line "secret: SECRET"`)
	}
	return c, err
}
