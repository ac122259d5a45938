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
func (c *Config) Read(r io.Reader) error {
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
			return err
		case more.Content[0].Tag != "!!null":
			return fmt.Errorf("line %d: a second document starts here, and the file takes only one", more.Line)
		}
	}
}

var unknownField = regexp.MustCompile(`field (.*) not found in type config\.\w+$`)

func inUsersTerms(err error) error {
	typeErr, ok := errors.AsType[*yaml.TypeError](err)
	if !ok {
		return err
	}
	for i, problem := range typeErr.Errors {
		problem = unknownField.ReplaceAllString(problem, `unknown key "$1" (keys are case-sensitive)`)
		typeErr.Errors[i] = strings.Replace(problem, "into time.Duration", "into a duration such as 90s, 3m or 72h", 1)
	}
	return errors.New(strings.Join(typeErr.Errors, "; "))
}
