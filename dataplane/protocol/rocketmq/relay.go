package rocketmq

import (
	"bytes"
	"cmp"
	"math"
	"time"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/replica/relay"
	"github.com/millrace/millrace/dataplane/transport"
)

// sendHold leaves Java, which has 3 s for all its attempts, time for another.
const sendHold = 1700 * time.Millisecond

// deposed reports whether an error of the broker means that another member must serve the request.
func deposed(err error) bool { return broker.Deposed(err) }

// rules is RocketMQ as a relay.Protocol.
type rules struct{ *Server }

func (r rules) Origin(conn transport.Conn) relay.Origin {
	origin := relay.Origin{
		Remote: conn.RemoteAddr(), Local: conn.LocalAddr(), Exposed: !r.opts.Policy.Open(),
		Host: cmp.Or(r.opts.Advertise, conn.LocalAddr().Addr().String()), Port: uint16(r.brokerPort.Load()),
	}
	if r.opts.Outside != nil && origin.Local.Port() == r.OutsideAddr().Port() {
		return r.opts.Outside.Mark(origin)
	}
	return origin
}

func (r rules) Serve(v *relay.Visit) transport.Session { return r.endpoint.Open(v) }

func (rules) IsWrite(payload []byte) bool {
	return kindOf(remoting.LeadingCode(payload)) == relay.Write
}

func kindOf(code remoting.Code) relay.Kind {
	switch code {
	case wire.SendMessage, wire.SendMessageV2, wire.SendBatchMessage:
		return relay.Write
	case wire.PullMessage, wire.LitePullMessage, wire.PopMessage, wire.PopMessage & math.MaxUint16: // as a binary header cuts it
		return relay.Poll
	case wire.HeartBeat:
		return relay.Greeting
	case wire.UnregisterClient:
		return relay.Farewell
	default:
		return relay.Call
	}
}

func (rules) Request(payload []byte) (relay.Request, error) {
	head, err := remoting.Peek(payload)
	kind := kindOf(head.Code)
	switch {
	case head.IsReply:
		kind = relay.Answer
	case head.Ticket.OneWay:
		kind = relay.Notice
	}
	return relay.Request{ID: uint64(head.Ticket.Opaque), Kind: kind, Movable: head.ObeysGoAway(), Dismissal: head.Dismissal()}, err
}

func (rules) Reply(payload []byte) (relay.Reply, bool) {
	head, err := remoting.Peek(payload)
	return relay.Reply{ID: uint64(head.Ticket.Opaque), OK: remoting.Result(head.Code) == remoting.Success}, err == nil && head.IsReply
}

// Refuse gives the result that synchronous sends retry, and after which consumers pause.
func (rules) Refuse(_ relay.Origin, payload []byte, cause error) []byte {
	head, _ := remoting.Peek(payload) // Request has read it
	// After any error, Java 4.9 skips to the end of a queue, and Go gives up all its queues.
	if head.Code == wire.QueryConsumerOffset || head.Code == wire.GetConsumerListByGroup {
		return nil
	}
	reply := remoting.BeginReply(nil, head.Ticket, wire.ServiceNotAvailable, cause.Error())
	return reply.End(nil)
}

func (rules) Redirect(payload []byte) []byte {
	head, _ := remoting.Peek(payload) // Request has read it
	reply := remoting.BeginReply(nil, head.Ticket, remoting.GoAway, "the server is stopping")
	return reply.End(nil)
}

// waitedField tells a new leader for how many milliseconds a poll has waited at others.
// It is outside the signature, and a client that sends it only shortens its own wait.
const waitedField = "millraceWaitedMillis"

// Again marks a poll for resume. The client's own fields must stay as it signed them.
func (rules) Again(frame []byte, waited time.Duration) []byte {
	payload := frame[transport.PrefixBytes:]
	if head, _ := remoting.Peek(payload); kindOf(head.Code) != relay.Poll {
		return frame
	}
	var poll remoting.Command
	_ = poll.Decode(bytes.Clone(payload)) // Request has read it
	poll.Fields = append(poll.Fields, remoting.Int(waitedField, waited.Milliseconds()))
	// What the leader cannot read would end the stream, and be sent again for ever.
	if again := remoting.AppendRequest(nil, &poll, poll.Ticket()); len(again) <= remoting.MaxFrameBytes && len(poll.Fields) <= remoting.MaxFields {
		return again
	}
	return frame
}

// resume shortens the wait of a poll that Again has marked, so that it still ends before its
// client's timeout, and takes out its offset, which later commits may have passed.
func resume(_ *peer, request *remoting.Command) error {
	if kindOf(request.Code) != relay.Poll {
		return nil
	}
	fields := request.Fields.Reader()
	waited := fields.Int64Or(waitedField, -1)
	if waited < 0 {
		return nil
	}
	for i, f := range request.Fields {
		if key := string(f.Key); key == "suspendTimeoutMillis" || key == "pollTime" {
			request.Fields[i] = remoting.Int(key, max(fields.Int64(key), waited)-waited)
		}
	}
	request.Fields = request.Fields.Without("commitOffset")
	return nil
}
