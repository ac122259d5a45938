package wire_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

func signed() *remoting.Command {
	request := &remoting.Command{Body: []byte("body"), Fields: remoting.Fields{remoting.String("z", "c"), remoting.String("a", "b"), remoting.String("Z", "a")}}
	wire.Sign(request, "stale", "stale")
	wire.Sign(request, "ak", "secret-1")
	return request
}

func TestSignatures(t *testing.T) {
	// printf akabcbody | openssl dgst -sha1 -hmac secret-1 -binary | base64
	signature, _ := signed().Fields.Get("Signature")
	require.Equal(t, "bRxyvYnkz7zx5NnQDYM0bBV1xT0=", string(signature))

	add := func(key, value string) func(*remoting.Command) {
		return func(c *remoting.Command) { c.Fields = append(c.Fields, remoting.String(key, value)) }
	}
	var v wire.Verifier
	for name, test := range map[string]struct {
		change func(*remoting.Command)
		valid  bool
	}{
		"fields in another order":  {func(c *remoting.Command) { slices.Reverse(c.Fields) }, true},
		"a field twice":            {add("z", "c"), true},
		"Go's unsigned token":      {add("SecurityToken", "t"), true},
		"old Java's unsigned flag": {add("_UNIQUE_KEY_QUERY", "true"), true},
		"a field overridden":       {add("z", "d"), false},
		"another field":            {add("topic", "t"), false},
		"another key":              {add("AccessKey", "admin"), false},
		"another body":             {func(c *remoting.Command) { c.Body = nil }, false},
		"no signature":             {func(c *remoting.Command) { c.Fields = c.Fields.Without("Signature") }, false},
	} {
		request := signed()
		test.change(request)
		require.Equal(t, test.valid, v.Verify(request, "secret-1"), name)
		require.False(t, v.Verify(request, "secret-2"), name)
	}
	request := signed()
	require.Zero(t, testing.AllocsPerRun(10, func() { v.Verify(request, "secret-1") }))
}
