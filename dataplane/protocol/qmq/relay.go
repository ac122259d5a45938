package qmq

import (
	"cmp"
	"hash/maphash"
	"time"

	"github.com/millrace/millrace/dataplane/protocol/qmq/wire"
	"github.com/millrace/millrace/dataplane/replica/relay"
	"github.com/millrace/millrace/dataplane/transport"
)

// sendHold is within the 5 s that Java gives each attempt.
const sendHold = 4 * time.Second

// rules is QMQ as a relay.Protocol.
type rules struct{ *Server }

func (r rules) Origin(conn transport.Conn) relay.Origin {
	origin := relay.Origin{
		Remote: conn.RemoteAddr(), Local: conn.LocalAddr(), Exposed: !r.opts.Policy.Open(),
		Host: cmp.Or(r.opts.Advertise, conn.LocalAddr().Addr().String()), Port: uint16(r.port.Load()),
	}
	if usual := cmp.Or(origin.Port, r.opts.Addr.Port()); r.opts.Outside != nil && origin.Local.Port() != usual {
		return r.opts.Outside.Mark(origin)
	}
	return origin
}

func (r rules) Serve(v *relay.Visit) transport.Session { return r.newSession(v) }

func (rules) IsWrite(payload []byte) bool {
	request, _, err := wire.Decode(payload)
	return err == nil && request.Code == wire.CodeSend
}

var routeSeed = maphash.MakeSeed()

// routeID tells register requests apart as their clients do, since Java and C# give all the opaque 0.
func routeID(h wire.Header, role wire.Role, subject, group string) uint64 {
	if h.Version <= wire.Version3 {
		group = "" // which the reply lacks
	}
	type key struct {
		opaque         int32
		role           wire.Role
		subject, group string
	}
	return maphash.Comparable(routeSeed, key{h.Opaque, role, subject, group}) | 1<<63
}

func (rules) Request(payload []byte) (relay.Request, error) {
	h, body, err := wire.Decode(payload)
	request := relay.Request{ID: uint64(uint32(h.Opaque))}
	switch {
	case err != nil:
	case h.Reply || h.OneWay:
		err = errUnasked
	case h.Code == wire.CodeSend:
		request.Kind = relay.Write
	case h.Code == wire.CodePull:
		request.Kind = relay.Poll
	case h.Code == wire.CodeRegister:
		var reg wire.Register
		reg, err = wire.DecodeRegister(body)
		request.ID = routeID(h, reg.Role, reg.Subject, reg.Group)
	}
	return request, err
}

func (rules) Reply(payload []byte) (relay.Reply, bool) {
	h, body, err := wire.Decode(payload)
	reply := relay.Reply{ID: uint64(uint32(h.Opaque)), OK: h.Code == wire.Success}
	if h.Request == wire.CodeRegister {
		var route wire.Route
		route, err = wire.DecodeRoute(body, h.Version)
		reply.ID = routeID(h, route.Role, route.Subject, route.Group)
	}
	return reply, err == nil && h.Reply
}

// Refuse leaves pulls and acks to fail with their connection: after any answer to a pull,
// a listener asks again at once, and thousands of times a second.
func (r rules) Refuse(client relay.Origin, payload []byte, _ error) []byte {
	request, body, _ := wire.Decode(payload) // Request has read it
	switch request.Code {
	case wire.CodeSend:
		return bareReply(request, wire.Failure)
	case wire.CodeRegister:
		// A client whose first request goes unanswered never asks again. With this it waits for the group, and later refreshes.
		reg, _ := wire.DecodeRegister(body)
		return routeReply(request, reg, wire.Route{Stamp: staleStamp, Brokers: []wire.Broker{r.selfFor(client)}}, false)
	default:
		return nil
	}
}

// Redirect is never called, since no request is Movable.
func (rules) Redirect([]byte) []byte { return nil }

// Again shortens a pull's wait, so that it still ends before its client's timeout.
func (rules) Again(frame []byte, waited time.Duration) []byte {
	request, body, _ := wire.Decode(frame[transport.PrefixBytes:]) // Request has read it
	if request.Code != wire.CodePull {
		return frame
	}
	p, err := wire.DecodePull(body, request.Version)
	if err != nil {
		return frame
	}
	p.TimeoutMillis = max(p.TimeoutMillis, waited.Milliseconds()) - waited.Milliseconds()
	return wire.End(p.Append(request.Begin(nil), request.Version))
}
