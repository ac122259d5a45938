package rocketmq

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/transport/transporttest"
)

var callerKinds = []string{"loopback", "anonymous", "signed"}

// checksOfASend returns all that access adds to a send of 1 KiB.
func checksOfASend(kind string) func() error {
	topic, open := []byte("orders-with-a-name-that-is-too-long-for-the-stack"), []string{"orders-*"}
	listen := netip.IPv4Unspecified()
	if kind == "loopback" {
		listen = netip.IPv6Loopback()
	}
	p := &peer{Conn: transporttest.NewConn(), State: client{server: &Server{env: env.System()}, policy: access.NewPolicy(listen, config.Access{
		Users: []config.User{{Key: "shop", Secret: "secret-1", Send: open}}, Anonymous: config.Anonymous{Topics: open},
	})}}
	request := &remoting.Command{Code: wire.SendMessageV2, Body: make([]byte, 1024)}
	for _, key := range "mkijghefcdab" {
		request.Fields = append(request.Fields, remoting.String(string(key), "some value"))
	}
	if kind == "signed" {
		wire.Sign(request, "shop", "secret-1")
	}
	return func() error {
		if err := admit(p, request); err != nil {
			return err
		}
		return allowSend(p, request, topic)
	}
}

func TestCheckingASendAllocatesNothing(t *testing.T) {
	for _, kind := range callerKinds {
		check := checksOfASend(kind)
		require.NoError(t, check())
		require.Zero(t, testing.AllocsPerRun(100, func() { _ = check() }), kind)
	}
}

func BenchmarkCheckSend(b *testing.B) {
	for _, kind := range callerKinds {
		b.Run(kind, func(b *testing.B) {
			for check := checksOfASend(kind); b.Loop(); {
				_ = check()
			}
		})
	}
}
