package rocketmq

import (
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/replica/relay"
)

// packTicket fits what a reply needs into the number that the broker keeps with each record.
func packTicket(t remoting.Ticket) uint64 {
	packed := uint64(uint32(t.Opaque)) | uint64(t.Header)<<32
	if t.OneWay {
		packed |= 1 << 40
	}
	return packed
}

func unpackTicket(packed uint64) remoting.Ticket {
	return remoting.Ticket{Opaque: int32(packed), Header: remoting.HeaderType(packed >> 32), OneWay: packed>>40 != 0}
}

var traceFields = remoting.Prepare(remoting.String(wire.PropertyRegion, wire.DefaultRegion), remoting.String("TRACE_ON", "true"))

// sendConfirmer answers a send with where its messages went.
type sendConfirmer struct{ *peer }

func (c sendConfirmer) Confirm(ticket uint64, outcome *store.Outcome) {
	c.confirm(ticket, outcome, nil)
}

func (c sendConfirmer) confirm(ticket uint64, outcome *store.Outcome, recallHandle []byte) {
	to := unpackTicket(ticket)
	if outcome.Refusal != nil {
		c.Fail(to, c.refusal(outcome.Refusal))
		return
	}
	buf, host := &c.State.server.confirmation, c.State.storeHost
	buf.ids = buf.ids[:0]
	for i := range outcome.Count {
		buf.ids = append(wire.AppendOffsetID(buf.ids, host, int64(outcome.Position)+int64(i)), ',')
	}
	reply := remoting.BeginReply(buf.frame[:0], to, remoting.Success, "")
	reply.Bytes("msgId", buf.ids[:len(buf.ids)-1])
	reply.Int("queueId", int64(outcome.Queue))
	reply.Int("queueOffset", int64(outcome.Offset))
	if len(outcome.FirstID) > 0 {
		reply.Bytes("transactionId", outcome.FirstID)
	}
	if recallHandle != nil {
		reply.Bytes("recallHandle", recallHandle)
	}
	reply.Prepared(&traceFields)
	buf.frame = reply.End(nil)
	c.State.visit.Writes.Queue(buf.frame)
}

// refusal is for a send. Only a member that relays one has a copy to give the next leader.
func (c sendConfirmer) refusal(err error) error {
	if err == nil || c.State.visit.Relayed || !deposed(err) {
		return refusal(err)
	}
	c.Close(relay.ReasonMoved) // so that the client's next attempt is held
	return remoting.Errorf(wire.ServiceNotAvailable, "%v", err)
}

// plainConfirmer answers with an empty success.
type plainConfirmer struct{ *peer }

func (c plainConfirmer) Confirm(ticket uint64, outcome *store.Outcome) {
	to := unpackTicket(ticket)
	if outcome.Refusal != nil {
		c.Fail(to, refusal(outcome.Refusal))
		return
	}
	buf := &c.State.server.confirmation
	reply := remoting.BeginReply(buf.frame[:0], to, remoting.Success, "")
	buf.frame = reply.End(nil)
	c.Queue(buf.frame)
}
