package qmq

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/protocol/qmq/wire"
	"github.com/millrace/millrace/dataplane/replica/relay"
	"github.com/millrace/millrace/dataplane/transport"
)

func TestRouteWithoutALeaderNamesWhatTheClientCanDial(t *testing.T) {
	outside := &relay.Outside{Locate: func(string) (string, uint16) { return "192.0.2.7", 31001 }}
	r := rules{&Server{opts: Options{Advertise: "10.0.0.1", Outside: outside}}}
	header := wire.Header{Code: wire.CodeRegister, Request: wire.CodeRegister, Version: wire.Version3}
	request := wire.End(new(wire.Register).Append(header.Begin(nil)))

	inside := relay.Origin{Host: "10.0.0.1", Port: 20881}
	for want, client := range map[string]relay.Origin{"10.0.0.1:20881": inside, "192.0.2.7:31001": outside.Mark(inside)} {
		_, body, err := wire.Decode(r.Refuse(client, request[transport.PrefixBytes:], nil)[transport.PrefixBytes:])
		require.NoError(t, err)
		route, err := wire.DecodeRoute(body, header.Version)
		require.NoError(t, err)
		require.Equal(t, want, route.Brokers[0].Address)
	}
}
