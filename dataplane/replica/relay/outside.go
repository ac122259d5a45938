package relay

import (
	"net"
	"net/netip"
	"strconv"
)

// Outside is a protocol's second port, whose clients dial other addresses than the rest do.
// It is nil on a server that has none.
type Outside struct {
	Addr      netip.AddrPort
	Anonymous bool
	// Locate returns where those clients reach a broker group, or with "" this one. The port is 0 if that is not known.
	Locate func(group string) (host string, port uint16)
}

// Listen adds the port to the usual ones.
func (o *Outside) Listen(usual ...netip.AddrPort) []netip.AddrPort {
	if o == nil {
		return usual
	}
	return append(usual, o.Addr)
}

// Mark returns the origin of a connection to the port.
func (o *Outside) Mark(origin Origin) Origin {
	origin.Outside, origin.Exposed, origin.KeysOnly = true, true, !o.Anonymous
	if host, port := o.Locate(""); port != 0 {
		origin.Host, origin.Port = host, port
	}
	return origin
}

// Address returns the host:port at which a client reaches a group, or with "" this one, which others reach at usual.
func (o *Outside) Address(client Origin, group, usual string) string {
	if o != nil && client.Outside {
		if host, port := o.Locate(group); port != 0 {
			return net.JoinHostPort(host, strconv.Itoa(int(port)))
		}
	}
	return usual
}
