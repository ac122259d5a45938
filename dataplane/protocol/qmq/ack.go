package qmq

import (
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/protocol/qmq/wire"
)

// ack succeeds for any range, since a client repeats a failed one for ever.
func (c *session) ack(request wire.Header, body []byte) error {
	a, err := wire.DecodeAck(body, request.Version)
	if err != nil {
		return err
	}
	who, err := c.admit(a.Consumer)
	switch {
	case err != nil:
	case a.First < 0:
		c.broker.Renew(who.topic(), who.group, who.id)
		c.answer(request, wire.Success)
	default:
		c.submitted = true
		err = c.broker.AckRange(store.AckRange{
			Topic: who.topic(), Group: who.group, Consumer: who.id, First: store.Sequence(a.First), Last: store.Sequence(a.Last),
		}, ackConfirmer{c}, uint64(uint16(request.Version))<<32|uint64(uint32(request.Opaque)))
	}
	if err != nil {
		c.answerAck(request, err)
	}
	return nil
}

func (c *session) answerAck(request wire.Header, refusal error) {
	switch {
	case refusal == nil:
		c.answer(request, wire.Success)
	case !c.moved(refusal):
		c.server.metrics.refuse(c, "ack", refusal)
		c.answer(request, wire.Failure)
	}
}

// ackConfirmer's tickets hold a version and an opaque.
type ackConfirmer struct{ *session }

func (c ackConfirmer) Confirm(ticket uint64, outcome *store.Outcome) {
	c.answerAck(wire.Header{Request: wire.CodeAck, Version: wire.Version(ticket >> 32), Opaque: int32(ticket)}, outcome.Refusal)
}

func (c ackConfirmer) Flush() { c.visit.Flush() }
