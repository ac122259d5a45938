package qmq

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/names"
	"github.com/millrace/millrace/dataplane/protocol/qmq/wire"
	rmq "github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

const (
	// maxNameBytes holds Java's 100 characters in any script, and a client id as a broadcast group.
	maxNameBytes = 300
	maxIDBytes   = 512

	// Each is followed by SUBJECT%GROUP.
	retryPrefix = "%RETRY%"
	deadPrefix  = "%DEAD_RETRY%"
)

var (
	errName   = errors.New("the name is not allowed")
	errDenied = errors.New("access is denied")

	errConsumerID = fmt.Errorf("%w: a consumer's id must have 1 to %d bytes", errName, maxIDBytes)
)

// nameRule is the bytes that a kind of name cannot have.
type nameRule struct {
	kind, forbidden string
	refused         [256]bool
}

func newNameRule(kind, forbidden string) *nameRule {
	r := &nameRule{kind: kind, forbidden: forbidden}
	for c := range r.refused {
		r.refused[c] = c < ' ' || c == 0x7f || strings.IndexByte(forbidden, byte(c)) >= 0
	}
	return r
}

// An "@" ends the group in the name of a retry topic, and a "%" begins it in a retry subject.
var subjectRule, groupRule = newNameRule("subject", "/ @"), newNameRule("group", "/%")

func (r *nameRule) check(name []byte) error {
	valid := len(name) > 0 && len(name) <= maxNameBytes && name[0] != '%' && utf8.Valid(name)
	for _, c := range name {
		valid = valid && !r.refused[c]
	}
	if !valid {
		return fmt.Errorf("%w: %s %.130q must be 1 to %d bytes of text, not begin with %%, and have none of %q", errName, r.kind, string(name), maxNameBytes, r.forbidden)
	}
	return nil
}

// lane tells a subject from the two that a group's failures go to.
type lane uint8

const (
	ordinary lane = iota
	retries
	deadLetters
)

// cutLane takes the subject and the group out of a retry or dead subject.
func cutLane(subject []byte) (l lane, base, group []byte) {
	// Given a subject with a "%", Java wraps its retry subject a second time.
	for base = subject; len(base) > 0 && base[0] == '%'; {
		rest, retry := bytes.CutPrefix(base, []byte(retryPrefix))
		rest, dead := bytes.CutPrefix(rest, []byte(deadPrefix))
		end := bytes.LastIndexByte(rest, '%')
		switch {
		case retry == dead || end < 0:
			return l, base, group
		case l != ordinary:
		case retry:
			l, group = retries, rest[end+1:]
		default:
			l, group = deadLetters, rest[end+1:]
		}
		base = rest[:end]
	}
	return l, base, group
}

// target is a subject in the broker's names.
type target struct {
	// base is the topic of the ordinary subject, and owner the group whose failures the other lanes hold.
	base, owner string
	lane        lane
}

func parseSubject(subject []byte) (target, error) {
	l, base, group := cutLane(subject)
	t := target{base: names.Canonical(string(base)), owner: names.Canonical(string(group)), lane: l}
	if l == ordinary {
		return t, subjectRule.check(base)
	}
	return t, cmp.Or(subjectRule.check(base), groupRule.check(group))
}

// topic has RocketMQ's prefixes, so that the same rights and tools apply. None of
// RocketMQ's own has an "@", so no subject leads to a RocketMQ group's failures.
func (t target) topic() string {
	switch t.lane {
	case retries:
		return rmq.RetryPrefix + names.Pair(t.owner, t.base)
	case deadLetters:
		return rmq.DeadLetterPrefix + names.Pair(t.owner, t.base)
	default:
		return t.base
	}
}

func (t target) in(l lane) target {
	t.lane = l
	return t
}

// start is the end of a subject, as in QMQ, but the beginning of what has failed.
func (t target) start() store.Start {
	if t.lane == ordinary {
		return store.StartEnd
	}
	return store.StartEarliest
}

// allow checks the right to consume t's subject as a group, and to see what its owner has failed on.
func (c *session) allow(t target, group string) error {
	if err := c.server.checkReserved([]byte(t.base)); err != nil {
		return err
	}
	err := cmp.Or(c.who.Read(t.base), c.allowGroup(group))
	if err == nil && t.lane != ordinary && t.owner != group {
		err = c.allowGroup(t.owner)
	}
	return denial(err)
}

func (s *Server) checkReserved(topic []byte) error {
	if s.opts.Reserved(topic) {
		return fmt.Errorf("%w: subject %s is the broker's own", errName, string(topic))
	}
	return nil
}

func (c *session) allowGroup(group string) error {
	// GROUP@CLIENT is how a broadcast consumer of RocketMQ's is known. QMQ's client ids have "@@".
	if other, rest, ok := strings.Cut(group, "@"); ok && !strings.HasPrefix(rest, "@") {
		return cmp.Or(c.who.Group(other), c.who.Group(group))
	}
	return c.who.Group(group)
}

func denial(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", errDenied, err)
}

// consumer is a wire.Consumer in the broker's names.
type consumer struct {
	target
	group, id string
}

// admit checks a consumer's names and rights.
func (c *session) admit(named wire.Consumer) (consumer, error) {
	t, err := parseSubject([]byte(named.Subject))
	who := consumer{target: t, group: names.Canonical(named.Group), id: named.ID}
	if err = cmp.Or(err, groupRule.check([]byte(named.Group))); err != nil {
		return who, err
	}
	if who.id == "" || len(who.id) > maxIDBytes {
		return who, errConsumerID
	}
	return who, c.allow(t, who.group)
}

// ParseStanding names a consumer, or without a client its whole group, that is to go offline or online.
func ParseStanding(subject, group, client string) (catalogue.Standing, error) {
	err := cmp.Or(subjectRule.check([]byte(subject)), groupRule.check([]byte(group)))
	if err == nil && len(client) > maxIDBytes {
		err = errConsumerID
	}
	return catalogue.Standing{Topic: names.Canonical(subject), Group: names.Canonical(group), Client: client}, err
}
