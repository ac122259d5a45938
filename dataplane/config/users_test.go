package config_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
)

const cleanUsers = "version: 1\nusers:\n  - key: shop\n    secret: 0123456e7\n    consume: {topics: [a], groups: ['*']}\n"

func readUsers(text string) ([]config.User, error) {
	users, err := config.ReadUsers(strings.NewReader(text))
	if err == nil {
		err = (&config.Access{Users: users}).Validate()
	}
	return users, err
}

func TestUsersAsPeopleSaveThem(t *testing.T) {
	want := []config.User{{Key: "shop", Secret: "0123456e7", Consume: config.Scope{Topics: []string{"a"}, Groups: []string{"*"}}}}
	for _, text := range []string{cleanUsers, "\ufeff" + strings.ReplaceAll(cleanUsers, "\n", "\r\n\r\n"), "---\n" + cleanUsers[len("version: 1\n"):]} {
		users, err := readUsers(text)
		require.NoError(t, err)
		require.Equal(t, want, users)
	}
}

var faultyUsers = map[string]string{
	"":                                                                    "lists no users",
	"version: 2\nusers: []":                                               "version 2",
	"users:\n\t- key: a":                                                  "indent with spaces",
	"hunter22":                                                            "the file has version, and users",
	"users: [hunter22]":                                                   "each has key, secret",
	"users: hunter22":                                                     "users is a list",
	"users: [{key: a, secret:hunter22}]":                                  "line 1: unknown key",
	"users: [{key: a, secret: *hunter22}]":                                "must be in quotes",
	"users: [{key: a, secret: [hunter22]}]":                               "a secret is text",
	"users: [{key: 'a:hunter22'}]":                                        "the key of user 1",
	"users: [{key: a, secret: hunter}]":                                   "at least 7 characters",
	"users: [{key: a, secret: 'hunter22 '}]":                              "ends with a space",
	"users: [{key: a, secret: hunter22, send: t}]":                        "must be a list",
	"users: [{key: a, secret: hunter22, send: ['a,b']}]":                  "holds a comma",
	"users: [{key: a, secret: hunter22, consume: [t]}]":                   "have topics and groups",
	"users: [{key: a, secret: hunter22, consume: {topics: [t]}}]":         "both consume.topics and consume.groups",
	"users: [{key: a, secret: hunter22}, {key: a, secret: hunter22}]":     "listed twice",
	"users: []\n---\nusers: [{key: a, secret: hunter22, reports: ['*']}]": "second document",
}

func TestAFaultInUsersIsNamedAndQuotesNoSecret(t *testing.T) {
	for text, want := range faultyUsers {
		_, err := readUsers(text)
		require.ErrorContains(t, err, want, text)
		require.NotContains(t, err.Error(), "hunter", text)
	}
}

func TestASecretDoesNotPrint(t *testing.T) {
	u := config.User{Secret: "hunter22"}
	encoded, err := json.Marshal(u)
	require.NoError(t, err)
	require.NotContains(t, fmt.Sprintf("%v %+v %#v %q %s", u, u, u, u.Secret, encoded), "hunter")
}

func FuzzReadUsers(f *testing.F) {
	f.Add(cleanUsers)
	for text := range faultyUsers {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if users, err := readUsers(text); err == nil {
			for _, u := range users {
				require.NotEmpty(t, u.Key)
				require.NotEmpty(t, u.Secret)
			}
		}
	})
}
