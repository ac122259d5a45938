// Package access decides what a caller may do, for every port.
package access

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/glob"
)

const (
	topicsSetting  = "access.anonymous.topics (--anonymous-topics)"
	reportsSetting = "access.anonymous.reports (--anonymous-reports)"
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

// Exposed returns the policy for callers that have come through a member that listens beyond loopback.
func (p Policy) Exposed() Policy {
	p.open = false
	return p
}

// CheckTopic says why caller may not send to or consume topic, or returns nil.
func (p Policy) CheckTopic(caller netip.Addr, topic string) error {
	return p.check(caller, p.topics, "topic", topic, topicsSetting)
}

// CheckMessaging says why caller may use no topic at all, or returns nil. It guards
// what belongs to a consumer group rather than to one topic.
func (p Policy) CheckMessaging(caller netip.Addr) error {
	if !p.open && len(p.topics) == 0 {
		return fmt.Errorf("messaging is closed to anonymous callers: the server's owner can open topics with %s", topicsSetting)
	}
	return p.checkNetwork(caller)
}

// CheckReports says why caller may not read the reports of domain, or returns nil.
func (p Policy) CheckReports(caller netip.Addr, domain string) error {
	return p.check(caller, p.reports, "domain", domain, reportsSetting)
}

func (p Policy) check(caller netip.Addr, opened glob.Set, kind, name, setting string) error {
	if !p.open && !opened.Match(name) {
		return fmt.Errorf("%s %.256q is closed to anonymous callers: the server's owner can open it with %s", kind, name, setting)
	}
	return p.checkNetwork(caller)
}

func (p Policy) checkNetwork(caller netip.Addr) error {
	caller = caller.Unmap().WithZone("")
	if !p.open && len(p.networks) > 0 && !slices.ContainsFunc(p.networks, func(n netip.Prefix) bool { return n.Contains(caller) }) {
		return fmt.Errorf("address %s is closed to anonymous callers: the server's owner can open it with access.anonymous.networks", caller)
	}
	return nil
}
