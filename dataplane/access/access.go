// Package access decides what a caller may do, for every port. A protocol gets a
// Caller from the Policy, and asks it before it acts.
package access

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/glob"
	"github.com/millrace/millrace/dataplane/names"
)

// ErrCredentials does not tell its causes apart, since that would show which keys exist.
var ErrCredentials = errors.New("the key is unknown or the secret is wrong, or this address has just given too many wrong ones: users are listed in the server's access settings")

// Policy is safe for concurrent use, and its copies follow Update. The zero value refuses everything.
type Policy struct {
	open bool
	// keysOnly leaves nothing to anonymous callers.
	keysOnly bool
	live     *live
}

type live struct {
	rules      atomic.Pointer[rules]
	subscribed atomic.Pointer[func(group string) []string]
	guesses    *guesses
}

// rules is immutable.
type rules struct {
	users     map[string]*config.User
	anonymous config.User
	networks  []netip.Prefix
	// claimed holds the users' group patterns, but for "*", which singles out none.
	claimed glob.Set
}

// NewPolicy returns the policy of a server that listens on the given address.
// Only the listening address can prove that callers are local: a proxy on this
// machine makes every caller's own address look so.
func NewPolicy(listen netip.Addr, settings config.Access) Policy {
	p := Policy{open: listen.IsLoopback(), live: &live{guesses: newGuesses()}}
	p.Update(settings)
	return p
}

// Update applies valid settings to every later check, also by Callers that exist already.
func (p Policy) Update(settings config.Access) {
	open := settings.Anonymous
	open.Topics, open.Groups = canonical(open.Topics), canonical(open.Groups)
	r := &rules{
		users:     map[string]*config.User{},
		anonymous: config.User{Send: open.Topics, Consume: config.Scope{Topics: open.Topics, Groups: open.Groups}, Reports: open.Reports},
		networks:  open.Networks,
	}
	for _, u := range settings.Users {
		for _, patterns := range []*[]string{&u.Send, &u.Consume.Topics, &u.Consume.Groups, &u.Administer.Topics, &u.Administer.Groups} {
			*patterns = canonical(*patterns)
		}
		r.users[u.Key] = &u
		for _, pattern := range u.Consume.Groups {
			if pattern != "*" {
				r.claimed = append(r.claimed, pattern)
			}
		}
	}
	p.live.rules.Store(r)
}

// canonical lets owners write QMQ's names with their dots.
func canonical(patterns []string) (stored []string) {
	for _, pattern := range patterns {
		stored = append(stored, names.Canonical(pattern))
	}
	return stored
}

// KnowGroups gives the policy the topics to which each group subscribes. topics must not block.
func (p Policy) KnowGroups(topics func(group string) []string) { p.live.subscribed.Store(&topics) }

var noRules rules

func (p Policy) rules() *rules {
	if p.live == nil {
		return &noRules
	}
	return p.live.rules.Load()
}

// Open reports whether everything is allowed because the server listens only on loopback.
func (p Policy) Open() bool { return p.open }

// Exposed returns the policy for callers that have come through a member that listens beyond loopback.
func (p Policy) Exposed() Policy {
	p.open = false
	return p
}

// KeysOnly returns the policy for callers from outside, to whom nothing is open without credentials.
func (p Policy) KeysOnly() Policy {
	p.open, p.keysOnly = false, true
	return p
}

// Anonymous returns a caller without credentials.
func (p Policy) Anonymous(from netip.Addr) Caller { return p.Verified("", from) }

// Verified returns the caller who has proved to hold key's secret. An empty key is anonymous.
func (p Policy) Verified(key string, from netip.Addr) Caller {
	return Caller{policy: p, key: key, from: from}
}

// Credentials returns a user's key and secret, for a protocol that verifies signatures.
func (p Policy) Credentials(claimed []byte) (key, secret string, known bool) {
	if u := p.rules().users[string(claimed)]; u != nil {
		return u.Key, string(u.Secret), true
	}
	return "", "", false
}

// Login returns the caller who has shown a key and its secret.
func (p Policy) Login(key, secret string, from netip.Addr, now time.Time) (Caller, error) {
	if !p.open {
		known, right, _ := p.Credentials([]byte(key))
		// Digests have one length, so the time taken tells nothing of the secret's.
		want, got := sha256.Sum256([]byte(right)), sha256.Sum256([]byte(secret))
		if err := p.Prove(known, subtle.ConstantTimeCompare(want[:], got[:]) == 1, from, now); err != nil {
			return Caller{}, err
		}
	}
	return p.Verified(key, from), nil
}
