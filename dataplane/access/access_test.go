package access_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/config"
)

func TestPolicy(t *testing.T) {
	named := config.Anonymous{Topics: []string{"shop-*"}, Reports: []string{"shop-web"}}
	nearby := named
	nearby.Networks = []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("fe80::/10")}
	type allowed struct{ messaging, topic, reports bool }
	all := allowed{true, true, true}
	for _, c := range []struct {
		name, listen string
		anonymous    config.Anonymous
		caller, asks string
		want         allowed
	}{
		{"loopback", "127.0.0.2", config.Anonymous{}, "127.0.0.1", "any", all},
		{"IPv6 loopback", "::1", nearby, "::1", "any", all},
		{"a local caller proves nothing", "0.0.0.0", config.Anonymous{}, "127.0.0.1", "any", allowed{}},
		{"nor over IPv6", "::", config.Anonymous{}, "::1", "any", allowed{}},
		{"named", "10.0.0.1", named, "192.0.2.1", "shop-web", all},
		{"a topic opens no report", "0.0.0.0", named, "192.0.2.1", "shop-db", allowed{messaging: true, topic: true}},
		{"a report opens no topic", "0.0.0.0", config.Anonymous{Reports: []string{"*"}}, "192.0.2.1", "any", allowed{reports: true}},
		{"another letter case", "0.0.0.0", named, "192.0.2.1", "Shop-web", allowed{messaging: true}},
		{"outside the networks", "0.0.0.0", nearby, "127.0.0.1", "shop-web", allowed{}},
		{"a mapped address", "::", nearby, "::ffff:10.1.2.3", "shop-web", all},
		{"an address with a zone", "::", nearby, "fe80::1%eth0", "shop-web", all},
		{"networks alone open nothing", "0.0.0.0", config.Anonymous{Networks: nearby.Networks}, "10.1.2.3", "any", allowed{}},
	} {
		p, caller := access.NewPolicy(netip.MustParseAddr(c.listen), c.anonymous), netip.MustParseAddr(c.caller)
		got := allowed{p.CheckMessaging(caller) == nil, p.CheckTopic(caller, c.asks) == nil, p.CheckReports(caller, c.asks) == nil}
		require.Equal(t, c.want, got, c.name)
	}
}

func TestTheZeroPolicyRefusesAndNamesTheSetting(t *testing.T) {
	var p access.Policy
	caller := netip.MustParseAddr("127.0.0.1")
	require.False(t, p.Open())
	require.ErrorContains(t, p.CheckMessaging(caller), "access.anonymous.topics")
	require.ErrorContains(t, p.CheckTopic(caller, "a\nb"), `topic "a\nb" is closed`)
	require.ErrorContains(t, p.CheckReports(caller, "d"), "access.anonymous.reports")
}
