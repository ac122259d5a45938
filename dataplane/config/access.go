package config

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// MinSecretBytes is the shortest secret that RocketMQ's own ACL takes.
const MinSecretBytes = 7

// Access says who may use a server that listens beyond loopback. In a pattern,
// "*" stands for any run of characters.
type Access struct {
	Users []User `yaml:"users,omitempty"`
	// UsersFile names a file of more users, which keeps their secrets out of this one.
	UsersFile string    `yaml:"usersFile,omitempty"`
	Anonymous Anonymous `yaml:"anonymous"`
}

// User is a key, its secret, and what the two allow.
type User struct {
	Key    string `yaml:"key"`
	Secret Secret `yaml:"secret,omitempty"`
	// SecretFile names a file that holds the secret, in place of Secret.
	SecretFile string `yaml:"secretFile,omitempty"`
	// Send holds topics.
	Send    []string `yaml:"send,omitempty"`
	Consume Scope    `yaml:"consume,omitempty"`
	// Reports holds the domains whose reports and traces may be read.
	Reports []string `yaml:"reports,omitempty"`
	// Administer holds what may be inspected, changed and deleted.
	Administer Scope `yaml:"administer,omitempty"`
	// Administrator gives every right, over the whole server.
	Administrator bool `yaml:"administrator,omitempty"`
}

// Scope is patterns of topics and of consumer groups.
type Scope struct {
	Topics []string `yaml:"topics,omitempty"`
	Groups []string `yaml:"groups,omitempty"`
}

// Secret is text that only YAML reveals.
type Secret string

// SecretIn returns the secret in a file, without what editors and echo add to it.
func SecretIn(file []byte) Secret {
	return Secret(strings.TrimSpace(strings.TrimPrefix(string(file), "\ufeff")))
}

func (Secret) String() string { return "[secret]" }

// GoString hides the secret from %#v.
func (s Secret) GoString() string { return s.String() }

// MarshalJSON hides the secret from structured logs.
func (s Secret) MarshalJSON() ([]byte, error) { return fmt.Appendf(nil, "%q", s), nil }

// Anonymous names what is open to callers without credentials.
type Anonymous struct {
	// Topics may be sent to and consumed.
	Topics []string `yaml:"topics"`
	// Groups may consume them. Empty means any group that is not somebody else's: one
	// that a user's pattern singles out, or that subscribes to a closed topic.
	Groups []string `yaml:"groups,omitempty"`
	// Reports are the domains whose reports may be read.
	Reports []string `yaml:"reports"`
	// Networks limits all of it to these source networks. Empty means any.
	Networks []netip.Prefix `yaml:"networks"`
}

// A key has no colon, which ends it in HTTP's Basic scheme.
var keyPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,126}$`)

// Validate names every user that cannot work, and quotes no secret.
func (a *Access) Validate() error {
	var problems []error
	seen := map[string]bool{}
	for i, u := range a.Users {
		if !keyPattern.MatchString(u.Key) {
			problems = append(problems, fmt.Errorf("the key of user %d must be 1 to 127 letters, digits or any of . _ @ -", i+1))
			continue
		}
		require := func(ok bool, problem string) {
			if !ok {
				problems = append(problems, fmt.Errorf("user %s %s", u.Key, problem))
			}
		}
		require(!seen[u.Key], "is listed twice")
		require(len(u.Secret) >= MinSecretBytes || u.SecretFile != "", fmt.Sprintf("needs a secret of at least %d characters", MinSecretBytes))
		require(u.Secret == "" || u.SecretFile == "", "has both a secret and a secretFile")
		require(strings.TrimSpace(string(u.Secret)) == string(u.Secret), "has a secret that begins or ends with a space or a line break")
		require((len(u.Consume.Topics) == 0) == (len(u.Consume.Groups) == 0), "needs both consume.topics and consume.groups, or neither")
		patterns := slices.Concat(u.Send, u.Consume.Topics, u.Consume.Groups, u.Administer.Topics, u.Administer.Groups)
		require(!slices.ContainsFunc(patterns, func(p string) bool {
			return p == "" || strings.Contains(p, ",") || strings.ContainsFunc(p, unicode.IsSpace)
		}),
			`has a pattern that is empty or holds a comma or a space: write a list, such as ["a", "b-*"]`)
		seen[u.Key] = true
	}
	return errors.Join(problems...)
}
