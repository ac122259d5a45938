package access

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unsafe"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/glob"
)

// Caller is who has made a request. It may be kept, and each check uses the rules of
// that moment. A check returns nil without allocating, or an error that names the setting
// that would allow it. The zero value may do nothing.
type Caller struct {
	policy Policy
	key    string
	from   netip.Addr
}

// right words the refusals of one kind of check.
type right struct{ verb, noun, userSetting, anonymousSetting string }

// abandonedTopic holds undecided transactions of any topic.
const abandonedTopic = "TRANS_CHECK_MAX_TIME_TOPIC"

const topicsSetting = "access.anonymous.topics (--anonymous-topics)"

var (
	toSend            = right{"send to", "topic", "send", topicsSetting}
	toRead            = right{"consume", "topic", "consume.topics", topicsSetting}
	toJoin            = right{"consume as", "group", "consume.groups", "access.anonymous.groups"}
	toReadReports     = right{"read the reports of", "domain", "reports", "access.anonymous.reports (--anonymous-reports)"}
	toAdministerTopic = right{"administer", "topic", "administer.topics", ""}
	toAdministerGroup = right{"administer", "group", "administer.groups", ""}

	errAnonymousAdmin = errors.New("administration is never open to anonymous callers: give the key and secret of an administrator")
	noRights          config.User
	everyRight        = config.User{Administrator: true}
)

// Key is empty for an anonymous caller.
func (c Caller) Key() string { return c.key }

// Address is where the request came from.
func (c Caller) Address() netip.Addr { return c.from }

// Send checks the right to send to a topic, and so to recall what was sent.
func (c Caller) Send(topic string) error {
	u := c.user()
	return c.check(u, matchTopic(u.Send, topic), &toSend, topic)
}

// SendBytes is Send without a copy of the name.
func (c Caller) SendBytes(topic []byte) error {
	return c.Send(unsafe.String(unsafe.SliceData(topic), len(topic))) //nolint:gosec // Send keeps no reference to the name.
}

// Decide checks the right to see, commit or roll back a transaction that the user with the key
// owner has sent to a topic. It passes to any sender if the owner is anonymous, or may no longer send there.
func (c Caller) Decide(topic, owner string) error {
	if owner != "" && owner != c.key && c.Administer() != nil && c.policy.Verified(owner, c.from).Send(topic) == nil {
		return errors.New("the transaction is another user's")
	}
	return c.Send(topic)
}

// Consume checks the right to consume a topic as a group.
func (c Caller) Consume(topic, group string) error { return cmp.Or(c.Read(topic), c.Group(group)) }

// Read checks the right to see a topic's messages and bounds, outside any group.
func (c Caller) Read(topic string) error {
	if topic == abandonedTopic {
		return c.Administer()
	}
	u := c.user()
	return c.check(u, matchTopic(u.Consume.Topics, topic), &toRead, topic)
}

// Group checks the right to act as a member of a group: to join it, list it, or hold its locks.
func (c Caller) Group(group string) error {
	u := c.user()
	if c.key != "" || u.Administrator || len(u.Consume.Groups) > 0 {
		return c.check(u, glob.Set(u.Consume.Groups).Match(group), &toJoin, group)
	}
	if err := c.Messaging(); err != nil {
		return err
	}
	return c.check(u, c.unclaimed(u, group), &toJoin, group)
}

// unclaimed reports whether a group is nobody's but anonymous callers'. A member that cannot
// read all of its group's topics would take queues from the others, and never drain them.
func (c Caller) unclaimed(anonymous *config.User, group string) bool {
	if c.policy.rules().claimed.Match(group) {
		return false
	}
	subscribed := c.policy.live.subscribed.Load()
	return subscribed == nil || !slices.ContainsFunc((*subscribed)(group), func(topic string) bool {
		return !derived(topic) && !matchTopic(anonymous.Consume.Topics, topic)
	})
}

// Messaging checks the right to send to or consume some topic. It guards what belongs to no topic or group.
func (c Caller) Messaging() error {
	switch u := c.user(); {
	case u.Administrator:
		return nil
	case len(u.Send)+len(u.Consume.Topics) > 0:
		return c.checkNetwork()
	case c.key == "":
		return fmt.Errorf("messaging is closed to anonymous callers: give a key and secret, or the server's owner can open topics with %s", topicsSetting)
	default:
		return fmt.Errorf("user %s may neither send nor consume: the server's owner can allow it with the user's send and consume", c.key)
	}
}

// Reports checks the right to read a domain's reports and traces.
func (c Caller) Reports(domain string) error {
	u := c.user()
	allowed := glob.Set(u.Reports).Match(domain)
	if domain == "OTHERS" { // it holds the excess of every domain, so a pattern must not match it by chance
		allowed = slices.Contains(u.Reports, "*") || slices.Contains(u.Reports, domain)
	}
	return c.check(u, allowed, &toReadReports, domain)
}

// AnyReports checks the right to read some domain's reports. It guards answers that span domains.
func (c Caller) AnyReports() error {
	u := c.user()
	return c.check(u, len(u.Reports) > 0, &toReadReports, "*")
}

// Administer checks the right to inspect and change the server as a whole.
func (c Caller) Administer() error {
	switch {
	case c.user().Administrator:
		return nil
	case c.key == "":
		return errAnonymousAdmin
	default:
		return fmt.Errorf("user %s is no administrator: the server's owner can make it one with administrator: true", c.key)
	}
}

// AdministerTopic checks the right to inspect, change and delete one topic.
func (c Caller) AdministerTopic(topic string) error {
	u := c.user()
	return c.check(u, matchTopic(u.Administer.Topics, topic), &toAdministerTopic, topic)
}

// AdministerGroup checks the right to inspect, change and delete one group.
func (c Caller) AdministerGroup(group string) error {
	u := c.user()
	return c.check(u, glob.Set(u.Administer.Groups).Match(group), &toAdministerGroup, group)
}

// AnyBroker checks for any right to a topic or a group. It guards lists, which show what the caller sees.
func (c Caller) AnyBroker() error {
	if u := c.user(); len(u.Administer.Topics)+len(u.Administer.Groups) > 0 {
		return nil
	}
	return c.Messaging()
}

// SeesTopic reports whether a caller that has passed AnyBroker may send to, consume or administer a topic.
func (c Caller) SeesTopic(topic string) bool {
	u := c.user()
	return u.Administrator || matchTopic(u.Send, topic) || matchTopic(u.Consume.Topics, topic) || matchTopic(u.Administer.Topics, topic)
}

// SeesGroup reports whether a caller may consume as a group, or administer it.
func (c Caller) SeesGroup(group string) bool {
	if c.key == "" {
		return c.Group(group) == nil
	}
	u := c.user()
	return u.Administrator || glob.Set(u.Consume.Groups).Match(group) || glob.Set(u.Administer.Groups).Match(group)
}

func (c Caller) user() *config.User {
	if c.policy.open {
		return &everyRight
	}
	r := c.policy.rules()
	if c.key == "" {
		return &r.anonymous
	}
	return cmp.Or(r.users[c.key], &noRights)
}

func (c Caller) check(u *config.User, matched bool, r *right, name string) error {
	switch {
	case u.Administrator:
		return nil
	case matched:
		return c.checkNetwork()
	case c.key != "":
		return fmt.Errorf("user %s may not %s %s %.256q: the server's owner can allow it with the user's %s", c.key, r.verb, r.noun, strings.Clone(name), r.userSetting)
	case r.anonymousSetting == "":
		return errAnonymousAdmin
	default:
		return fmt.Errorf("%s %.256q is closed to anonymous callers: the server's owner can open it with %s", r.noun, strings.Clone(name), r.anonymousSetting)
	}
}

func (c Caller) checkNetwork() error {
	if c.key == "" && c.policy.keysOnly {
		return errors.New("the external port is closed to anonymous callers: give a key and secret, or the server's owner can open it with external.anonymous")
	}
	networks := c.policy.rules().networks
	if c.key != "" || len(networks) == 0 {
		return nil
	}
	from := c.from.Unmap().WithZone("")
	if !slices.ContainsFunc(networks, func(n netip.Prefix) bool { return n.Contains(from) }) {
		return fmt.Errorf("address %s is closed to anonymous callers: the server's owner can open it with access.anonymous.networks", from)
	}
	return nil
}

// derived reports whether a topic holds copies from other topics.
func derived(topic string) bool {
	return strings.HasPrefix(topic, "%RETRY%") || strings.HasPrefix(topic, "%DLQ%")
}

// matchTopic keeps a pattern such as "*-test" from matching "%DLQ%billing-test", whose messages may come from any topic.
func matchTopic(patterns []string, topic string) bool {
	if !derived(topic) {
		return glob.Set(patterns).Match(topic)
	}
	return slices.ContainsFunc(patterns, func(p string) bool { return p == "*" || strings.HasPrefix(p, "%") && glob.Set{p}.Match(topic) })
}
