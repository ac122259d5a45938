package rocketmq

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/replica"
	"github.com/millrace/millrace/dataplane/replica/relay"
	"github.com/millrace/millrace/dataplane/transport"
)

// sendHold leaves Java, which has 3 s for all its attempts, time for another.
const sendHold = 1700 * time.Millisecond

// deposed reports whether an error of the broker means that another member must serve the request.
func deposed(err error) bool {
	return errors.Is(err, replica.ErrNotLeader) || errors.Is(err, broker.ErrStopping)
}

// rules is RocketMQ as a relay.Protocol.
type rules struct{ *Server }

func (r rules) Origin(conn transport.Conn) relay.Origin {
	return relay.Origin{
		Remote: conn.RemoteAddr(), Local: conn.LocalAddr(), Exposed: !r.opts.Policy.Open(),
		Host: cmp.Or(r.opts.Advertise, conn.LocalAddr().Addr().String()), Port: uint16(r.brokerPort.Load()),
	}
}

func (r rules) Serve(v *relay.Visit) transport.Session { return r.endpoint.Open(v) }

func (rules) IsWrite(payload []byte) bool {
	return kindOf(remoting.LeadingCode(payload)) == relay.Write
}

func kindOf(code remoting.Code) relay.Kind {
	switch code {
	case wire.SendMessage, wire.SendMessageV2, wire.SendBatchMessage:
		return relay.Write
	case wire.PullMessage, wire.LitePullMessage:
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
func (rules) Refuse(payload []byte, cause error) []byte {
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

// Again shortens a pull's wait, so that it still ends before its client's timeout, and takes
// out its offset, which later commits may have passed.
func (rules) Again(frame []byte, waited time.Duration) []byte {
	payload := frame[transport.PrefixBytes:]
	if head, _ := remoting.Peek(payload); kindOf(head.Code) != relay.Poll {
		return frame
	}
	var pull remoting.Command
	_ = pull.Decode(bytes.Clone(payload)) // Request has read it
	fields := pull.Fields.Reader()
	wait := max(fields.Int64Or("suspendTimeoutMillis", 0)-waited.Milliseconds(), 0)
	pull.Fields = append(slices.DeleteFunc(pull.Fields, func(f remoting.Field) bool {
		return string(f.Key) == "suspendTimeoutMillis" || string(f.Key) == "commitOffset"
	}), remoting.Int("suspendTimeoutMillis", wait))
	// What the leader cannot read would end the stream, and be sent again for ever.
	if again := remoting.AppendRequest(nil, &pull, pull.Ticket()); len(again) <= remoting.MaxFrameBytes {
		return again
	}
	return frame
}
