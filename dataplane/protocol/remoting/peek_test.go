package remoting_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/transport"
)

func escapedSend(header remoting.HeaderType) []byte {
	send := &remoting.Command{Code: 310, Fields: remoting.Fields{remoting.String("i", "a\x01b\x02")}, Body: []byte("body")}
	return remoting.AppendRequest(nil, send, remoting.Ticket{Opaque: -7, Header: header})[transport.PrefixBytes:]
}

func TestLeadingCodeCostsNothing(t *testing.T) {
	for _, header := range []remoting.HeaderType{remoting.JSON, remoting.Binary} {
		payload, code := escapedSend(header), remoting.Code(0)
		require.Zero(t, testing.AllocsPerRun(10, func() { code = remoting.LeadingCode(payload) }))
		require.Equal(t, remoting.Code(310), code)
	}
}

func FuzzPeekAgreesWithDecode(f *testing.F) {
	f.Add(escapedSend(remoting.JSON))
	f.Add(escapedSend(remoting.Binary))
	f.Add([]byte("\x00\x00\x00\xff{\"code\":"))
	f.Fuzz(func(t *testing.T, payload []byte) {
		original := bytes.Clone(payload)
		remoting.LeadingCode(payload)
		head, err := remoting.Peek(payload)
		require.True(t, bytes.Equal(original, payload))
		var c remoting.Command
		if c.Decode(original) != nil {
			require.ErrorIs(t, err, remoting.ReasonMalformed)
			return
		}
		require.Equal(t, remoting.Head{Code: c.Code, Ticket: c.Ticket(), IsReply: c.IsReply(), Language: c.Language, Version: c.Version}, head)
	})
}
