package access_test

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/config"
)

var (
	anywhere = netip.IPv4Unspecified()
	outside  = netip.MustParseAddr("192.0.2.1")
)

// rights lists what a caller may do with one name.
func rights(c access.Caller, name string) string {
	var held []string
	for _, check := range []struct {
		right string
		err   error
	}{
		{"send", c.Send(name)}, {"read", c.Read(name)}, {"group", c.Group(name)}, {"messaging", c.Messaging()}, {"reports", c.Reports(name)},
		{"topic-admin", c.AdministerTopic(name)}, {"group-admin", c.AdministerGroup(name)}, {"admin", c.Administer()},
	} {
		if check.err == nil {
			held = append(held, check.right)
		}
	}
	return strings.Join(held, " ")
}

const (
	messaging  = "send read group messaging"
	everything = messaging + " reports topic-admin group-admin admin"
)

func TestAnonymousCallers(t *testing.T) {
	named := config.Anonymous{Topics: []string{"shop-*"}, Reports: []string{"shop-web"}}
	nearby := named
	nearby.Networks = []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("fe80::/10")}
	for _, c := range []struct {
		name, listen       string
		anonymous          config.Anonymous
		caller, asks, want string
	}{
		{"loopback", "127.0.0.2", config.Anonymous{}, "127.0.0.1", "any", everything},
		{"IPv6 loopback", "::1", nearby, "::1", "any", everything},
		{"a local caller proves nothing", "0.0.0.0", config.Anonymous{}, "127.0.0.1", "any", ""},
		{"nor over IPv6", "::", config.Anonymous{}, "::1", "any", ""},
		{"named", "10.0.0.1", named, "192.0.2.1", "shop-web", messaging + " reports"},
		{"a topic opens no report", "0.0.0.0", named, "192.0.2.1", "shop-db", messaging},
		{"a report opens no topic", "0.0.0.0", config.Anonymous{Reports: []string{"*"}}, "192.0.2.1", "any", "reports"},
		{"another letter case", "0.0.0.0", named, "192.0.2.1", "Shop-web", "group messaging"},
		{"outside the networks", "0.0.0.0", nearby, "127.0.0.1", "shop-web", ""},
		{"a mapped address", "::", nearby, "::ffff:10.1.2.3", "shop-web", messaging + " reports"},
		{"an address with a zone", "::", nearby, "fe80::1%eth0", "shop-web", messaging + " reports"},
		{"networks alone open nothing", "0.0.0.0", config.Anonymous{Networks: nearby.Networks}, "10.1.2.3", "any", ""},
		{"named groups", "0.0.0.0", config.Anonymous{Topics: []string{"*"}, Groups: []string{"legacy-*"}}, "192.0.2.1", "g", "send read messaging"},
		{"an ending opens no dead letters", "0.0.0.0", config.Anonymous{Topics: []string{"*-test"}}, "192.0.2.1", "%DLQ%pay-test", "group messaging"},
		{"named dead letters", "0.0.0.0", config.Anonymous{Topics: []string{"%DLQ%*-test"}}, "192.0.2.1", "%DLQ%pay-test", messaging},
	} {
		p := access.NewPolicy(netip.MustParseAddr(c.listen), config.Access{Anonymous: c.anonymous})
		require.Equal(t, c.want, rights(p.Anonymous(netip.MustParseAddr(c.caller)), c.asks), c.name)
	}
}

func TestAUserHasItsOwnRightsFromAnyNetwork(t *testing.T) {
	own := []string{"own-*"}
	for want, u := range map[string]config.User{
		"":                     {},
		"send messaging":       {Send: own},
		"read group messaging": {Consume: config.Scope{Topics: own, Groups: own}},
		"reports":              {Reports: own},
		"topic-admin":          {Administer: config.Scope{Topics: own}},
		"group-admin":          {Administer: config.Scope{Groups: own}},
		everything:             {Administrator: true},
	} {
		u.Key, u.Secret = "u", "secret-1"
		p := access.NewPolicy(anywhere, config.Access{Users: []config.User{u}, Anonymous: config.Anonymous{
			Topics: []string{"*"}, Networks: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")},
		}})
		caller, err := p.Login("u", "secret-1", outside, time.Now())
		require.NoError(t, err)
		require.Equal(t, want, rights(caller, "own-1"))
		if !u.Administrator {
			require.Contains(t, []string{"", "messaging"}, rights(caller, "other"), want)
		}
		p.Update(config.Access{})
		require.Empty(t, rights(caller, "own-1"), "a caller that has been kept loses its rights with its user")
	}
}

func TestLoginTellsNothingOfWhatWasWrong(t *testing.T) {
	p := access.NewPolicy(anywhere, config.Access{Users: []config.User{{Key: "u", Secret: "secret-1", Administrator: true}}})
	for _, given := range [][2]string{{"u", "secret-2"}, {"u", ""}, {"U", "secret-1"}, {"nobody", ""}, {"", ""}} {
		caller, err := p.Login(given[0], given[1], outside, time.Now())
		require.Equal(t, access.ErrCredentials, err)
		require.Empty(t, rights(caller, "any"))
	}
}

func TestWrongSecretsAreBoundedAndLockNobodyElseOut(t *testing.T) {
	for guesser, near := range map[string]string{"192.0.2.1": "::ffff:192.0.2.1", "2001:db8::1": "2001:db8::2"} {
		p, now := access.NewPolicy(anywhere, config.Access{Users: []config.User{{Key: "u", Secret: "secret-1"}, {Key: "v", Secret: "secret-1"}}}), time.Now()
		admits := func(key, secret, from string) bool {
			_, err := p.Login(key, secret, netip.MustParseAddr(from), now)
			return err == nil
		}
		for range 20 {
			require.True(t, admits("u", "secret-1", guesser), "right secrets neither use up the allowance nor renew it")
			require.False(t, admits("u", "guess", guesser))
		}
		for range 100 {
			require.False(t, admits("u", "secret-1", near), "a right guess must look like a wrong one")
		}
		require.True(t, admits("u", "secret-1", "192.0.2.2"))
		require.True(t, admits("u", "secret-1", "2001:db8:1::1"))
		require.True(t, admits("v", "secret-1", guesser))

		now = now.Add(time.Second)
		require.True(t, admits("u", "secret-1", guesser))
		require.False(t, admits("u", "guess", guesser))
		require.False(t, admits("u", "secret-1", guesser))
	}
}

func TestAnonymousCallersStayOutOfOthersGroups(t *testing.T) {
	settings := config.Access{Anonymous: config.Anonymous{Topics: []string{"open"}}, Users: []config.User{
		{Key: "billing", Consume: config.Scope{Topics: []string{"open"}, Groups: []string{"billing-*"}}},
		{Key: "application", Consume: config.Scope{Topics: []string{"*"}, Groups: []string{"*"}}},
	}}
	p := access.NewPolicy(anywhere, settings)
	p.KnowGroups(func(group string) []string {
		return map[string][]string{"legacy": {"open", "%RETRY%legacy"}, "mixed": {"open", "closed"}}[group]
	})
	caller := p.Anonymous(outside)
	require.NoError(t, caller.Consume("open", "new"))
	require.NoError(t, caller.Consume("open", "legacy"))
	require.ErrorContains(t, caller.Consume("open", "billing-eu"), "access.anonymous.groups")
	require.ErrorContains(t, caller.Consume("open", "mixed"), "access.anonymous.groups")
	settings.Anonymous.Groups = []string{"mixed"}
	p.Update(settings)
	require.NoError(t, caller.Consume("open", "mixed"))
}

func TestNoPatternOpensTheSharedDomainByChance(t *testing.T) {
	for pattern, open := range map[string]bool{"O*": false, "*S": false, "*": true, "OTHERS": true} {
		p := access.NewPolicy(anywhere, config.Access{Anonymous: config.Anonymous{Reports: []string{pattern}}})
		require.Equal(t, open, p.Anonymous(outside).Reports("OTHERS") == nil, pattern)
	}
}

func TestTheZeroCallerIsRefusedAndToldTheSetting(t *testing.T) {
	var c access.Caller
	require.Empty(t, rights(c, "any"))
	require.ErrorContains(t, c.Messaging(), "access.anonymous.topics")
	require.ErrorContains(t, c.Send("a\nb"), `topic "a\nb" is closed`)
	require.ErrorContains(t, c.Reports("d"), "access.anonymous.reports")
}

func TestAnAllowedSendAllocatesNothing(t *testing.T) {
	open := []string{"other", "orders-*"}
	p := access.NewPolicy(anywhere, config.Access{
		Users:     []config.User{{Key: "u", Send: open}},
		Anonymous: config.Anonymous{Topics: open, Networks: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}},
	})
	topic := []byte("orders-" + strings.Repeat("x", 100))
	for _, key := range []string{"", "u"} {
		var err error
		require.Zero(t, testing.AllocsPerRun(10, func() { err = p.Verified(key, outside).SendBytes(topic) }))
		require.NoError(t, err)
	}
}
