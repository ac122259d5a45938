package analyzer

import (
	"bytes"

	"github.com/millrace/millrace/dataplane/monitor/field"
)

// Cross counts the calls between applications. The type is "Call" for those that the
// domain made, "Service" for those that it served, and "Caller" for those made to it,
// as its callers timed them. The name is the method, the peer the other application,
// and the detail the other address. A batch names neither of the last two.
var Cross = &Analyzer{
	Name:  "cross",
	Wants: Call | Service,
	Keeps: Durations | Percentiles | Samples,
	Analyze: func(in *Input) {
		in.Each(Service, func(i int, n *Node) {
			e := in.Entry(n, serviceType, n.Name)
			e.Peer, e.Detail = in.Note(i, "Service.app"), hostOf(in.Note(i, "Service.client"))
			in.Count(e)
		})
		in.Each(Call, func(i int, n *Node) {
			e := in.Entry(n, callType, n.Name)
			e.Peer, e.Detail = in.Note(i, "Call.app"), in.Note(i, "Call.server")
			in.Count(e)
			if len(e.Peer) > 0 {
				e.Domain, e.Machine = e.Peer, hostOf(e.Detail)
				e.Type, e.Peer, e.Detail = callerType, in.Tree.Domain, in.machine()
				in.Count(e)
			}
		})
	},
}

var callType, serviceType, callerType = []byte("Call"), []byte("Service"), []byte("Caller")

// hostOf returns an address without its port.
func hostOf(address []byte) []byte {
	if host, _ := field.Cut(address, ']'); len(host) < len(address) {
		return bytes.TrimPrefix(host, []byte("["))
	}
	if host, port := field.Cut(address, ':'); bytes.IndexByte(port, ':') < 0 {
		return host
	}
	return address
}
