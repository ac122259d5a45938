package qmq

import (
	"errors"
	"sync/atomic"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/protocol/qmq/wire"
	"github.com/millrace/millrace/dataplane/protocol/roster"
	"github.com/millrace/millrace/dataplane/replica/relay"
	"github.com/millrace/millrace/dataplane/transport"
)

// session is one connection, for one term.
type session struct {
	server *Server
	broker *broker.Broker
	visit  *relay.Visit
	// who is anonymous, since QMQ has no credentials.
	who      access.Caller
	receipts receipts
	closed   atomic.Bool
	visitor  *roster.Visitor

	// submitted belongs to the event loop: the broker has records to flush.
	submitted bool
}

func (s *Server) newSession(v *relay.Visit) *session {
	policy := s.opts.Policy
	if v.Origin.Exposed {
		policy = policy.Exposed()
	}
	c := &session{server: s, broker: s.broker, visit: v, who: policy.Anonymous(v.RemoteAddr().Addr())}
	c.receipts.session, c.visitor = c, s.roster.Visitor(v.RemoteAddr())
	return c
}

var errUnasked = errors.New("the frame is a reply or one-way, and QMQ's clients send neither")

// Frame closes the connection on a body that it cannot read: after an error, a listener would ask again at once.
func (c *session) Frame(payload []byte) error {
	request, body, err := wire.Decode(payload)
	switch {
	case err != nil:
		return err
	case request.Reply || request.OneWay:
		return errUnasked
	}
	switch request.Code {
	case wire.CodeSend:
		return c.send(request, body)
	case wire.CodePull:
		return c.pull(request, body)
	case wire.CodeAck:
		return c.ack(request, body)
	case wire.CodeRegister:
		return c.register(request, body)
	case wire.CodeHeartbeat:
		c.answer(request, wire.Success)
	default:
		c.answer(request, wire.UnknownRequest)
	}
	return nil
}

func (c *session) Drained() {
	if c.submitted {
		c.submitted = false
		c.broker.Flush()
	}
}

// Closed takes nothing from a consumer, which keeps its messages until it falls silent.
func (c *session) Closed(transport.Reason) {
	c.closed.Store(true)
	c.visitor.Leave()
}

// answer queues a reply that has no body.
func (c *session) answer(request wire.Header, status wire.Code) {
	c.visit.Queue(bareReply(request, status))
}

func bareReply(request wire.Header, status wire.Code) []byte {
	return wire.End(request.Answer(status).Begin(make([]byte, 0, transport.PrefixBytes+wire.HeaderBytes)))
}

// moved reports whether err means that another member must serve a request, and leaves it to the relay if so.
func (c *session) moved(err error) bool {
	if !broker.Deposed(err) {
		return false
	}
	c.visit.Close(relay.ReasonMoved)
	return true
}
