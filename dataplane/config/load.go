package config

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Read changes c by the keys in a YAML document, and refuses a key that it does not know.
func (c *Config) Read(r io.Reader) error { return readDocument(r, c) }

func readDocument[T Config | UsersFile | Credentials](r io.Reader, c *T) error {
	decoder := yaml.NewDecoder(r)
	decoder.KnownFields(true)
	if err := decoder.Decode(c); err != nil && !errors.Is(err, io.EOF) {
		return inUsersTerms(err)
	}
	for {
		var more yaml.Node
		switch err := decoder.Decode(&more); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return inUsersTerms(err)
		case more.Content[0].Tag != "!!null":
			return fmt.Errorf("line %d: a second document starts here, and the file takes only one", more.Line)
		}
	}
}

var (
	unknownField = regexp.MustCompile(`field (.*) not found in type config\.\w+$`)
	// In these, the library quotes text that may be a misplaced secret.
	unknownNearSecret = regexp.MustCompile(`(?s)field .* not found in type config\.(Access|Cutover|User|Scope|UsersFile|Credentials)$`)
	misfitNearSecret  = regexp.MustCompile(`(?s)cannot unmarshal .* into (\[\])?config\.(Access|User|Secret|Scope|UsersFile|Credentials)$`)
	strayAlias        = regexp.MustCompile(`(?s)unknown anchor .*`)
	notAList          = regexp.MustCompile(`(?s)cannot unmarshal .* into \[\]string$`)
)

// shapes says what each type that holds a secret looks like.
var shapes = map[string]string{
	"Access":      "access has users, usersFile and anonymous",
	"Cutover":     "cutover has nameServers, key, secret, secretFile and orderedTopics",
	"UsersFile":   "the file has version, and users, which is a list",
	"User":        "users is a list, and each has key, secret, secretFile, send, consume, reports, administer and administrator",
	"Scope":       "consume and administer have topics and groups",
	"Secret":      "a secret is text, in quotes if it holds punctuation",
	"Credentials": "the file has key and secret",
}

func inUsersTerms(err error) error {
	typeErr, ok := errors.AsType[*yaml.TypeError](err)
	if !ok {
		problem := strayAlias.ReplaceAllString(err.Error(), "a value that begins with * must be in quotes")
		return errors.New(strings.Replace(problem, "any token", "any token: indent with spaces, and quote a value that begins with @, % or `", 1))
	}
	for i, problem := range typeErr.Errors {
		shape := shapes[problem[strings.LastIndex(problem, ".")+1:]]
		problem = unknownNearSecret.ReplaceAllLiteralString(problem, "unknown key (keys are case-sensitive): "+shape)
		problem = misfitNearSecret.ReplaceAllLiteralString(problem, shape)
		problem = notAList.ReplaceAllLiteralString(problem, `this must be a list, such as ["a", "b-*"]`)
		problem = unknownField.ReplaceAllString(problem, `unknown key "$1" (keys are case-sensitive)`)
		typeErr.Errors[i] = strings.Replace(problem, "into time.Duration", "into a duration such as 90s, 3m or 72h", 1)
	}
	return errors.New(strings.Join(typeErr.Errors, "; "))
}
