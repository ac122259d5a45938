package api

import (
	"errors"
	"net/http"
)

// Challenge is the WWW-Authenticate header of a refusal with status 401.
const Challenge = `Basic realm="Millrace", charset="UTF-8"`

// failure is an error with the status that answers it.
type failure struct {
	error
	status int
}

func (f failure) Unwrap() error { return f.error }

// Fail gives err an HTTP status, for the API and the console alike. It keeps nil nil.
func Fail(status int, err error) error {
	if err == nil {
		return nil
	}
	return failure{err, status}
}

// Deny is Fail for the outcome of a check of access.
func Deny(err error) error { return Fail(http.StatusForbidden, err) }

// StatusOf returns the status that Fail gave an error, or else 500.
func StatusOf(err error) int {
	if f, ok := errors.AsType[failure](err); ok {
		return f.status
	}
	return http.StatusInternalServerError
}
