// Package access decides what a caller may do, for every port.
package access

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/glob"
)

// Policy is immutable. The zero value refuses everything.
type Policy struct {
	open     bool
	topics   glob.Set
	reports  glob.Set
	networks []netip.Prefix
}

// NewPolicy returns the policy of a server that listens on the given address.
// Only the listening address can prove that callers are local: a proxy on this
// machine makes every caller's own address look so.
func NewPolicy(listen netip.Addr, anonymous config.Anonymous) Policy {
	return Policy{
		open:     listen.IsLoopback(),
		topics:   anonymous.Topics,
		reports:  anonymous.Reports,
		networks: anonymous.Networks,
	}
}

// Open reports whether everything is allowed because the server listens only on loopback.
func (p Policy) Open() bool { return p.open }

// CheckTopic says why caller may not send to or consume topic, or returns nil.
func (p Policy) CheckTopic(caller netip.Addr, topic string) error {
	return p.check(caller, p.topics, "topic", topic, "access.anonymous.topics (--anonymous-topics)")
}

// CheckReports says why caller may not read the reports of domain, or returns nil.
func (p Policy) CheckReports(caller netip.Addr, domain string) error {
	return p.check(caller, p.reports, "domain", domain, "access.anonymous.reports (--anonymous-reports)")
}

func (p Policy) check(caller netip.Addr, opened glob.Set, kind, name, setting string) error {
	if p.open {
		return nil
	}
	if !opened.Match(name) {
		return fmt.Errorf("%s %.256q is closed to anonymous callers: the server's owner can open it with %s", kind, name, setting)
	}
	caller = caller.Unmap().WithZone("")
	if len(p.networks) > 0 && !slices.ContainsFunc(p.networks, func(n netip.Prefix) bool { return n.Contains(caller) }) {
		return fmt.Errorf("address %s is closed to anonymous callers: the server's owner can open it with access.anonymous.networks", caller)
	}
	return nil
}
