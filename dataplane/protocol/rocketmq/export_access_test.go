package rocketmq

import (
	"slices"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
)

// GuardedCodes returns every code that has a handler, but for discovery.
func GuardedCodes() []remoting.Code {
	s := NewServer(env.System(), Options{})
	defer s.Close()
	return slices.DeleteFunc(s.endpoint.Codes(), discovery)
}
