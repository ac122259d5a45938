package qmq

import (
	"errors"
	"sync"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/protocol/qmq/wire"
	"github.com/millrace/millrace/dataplane/replica/relay"
)

// maxIdleReceiptBytes is the most memory that a receipt keeps for its next use.
const maxIdleReceiptBytes = 4 << 10

// receipts gathers the outcomes of a session's sends, each of which may be several records, into
// their replies. It is a broker.Confirmer, whose tickets hold a receipt's index and a record's.
type receipts struct {
	session *session

	mu        sync.Mutex
	all, idle []*receipt
}

// receipt is a send that has yet to be answered.
type receipt struct {
	index   uint64
	request wire.Header
	// unsettled counts its records, and one more until it is sealed.
	unsettled int
	// ids are those of its messages, since the reply names the ones that fail. Record i's end at ends[i].
	ids  store.Tags
	ends []int
	// reply is a frame that has been begun.
	reply           []byte
	failed, deposed bool
}

func (rs *receipts) open(request wire.Header) (r *receipt) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if last := len(rs.idle) - 1; last >= 0 {
		r, rs.idle = rs.idle[last], rs.idle[:last]
	} else {
		r = &receipt{index: uint64(len(rs.all))}
		rs.all = append(rs.all, r)
	}
	*r = receipt{index: r.index, request: request, unsettled: 1, ids: r.ids[:0], ends: r.ends[:0], reply: request.Answer(wire.Success).Begin(r.reply)}
	return r
}

// expect returns the ticket of a record, which must then be settled once.
func (rs *receipts) expect(r *receipt, messages ...store.Message) (ticket uint64) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for i := range messages {
		r.ids = r.ids.Append(messages[i].ID)
	}
	r.ends = append(r.ends, len(r.ids))
	r.unsettled++
	return r.index<<32 | uint64(len(r.ends)-1)
}

// fail makes the client send all of r again.
func (rs *receipts) fail(r *receipt) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r.failed = true
}

// seal follows the last expect.
func (rs *receipts) seal(r *receipt) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.release(r)
}

func (rs *receipts) Confirm(ticket uint64, outcome *store.Outcome) {
	rs.settle(ticket, outcome.Refusal)
}
func (rs *receipts) Flush() { rs.session.visit.Flush() }

func (rs *receipts) settle(ticket uint64, refusal error) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r, record := rs.all[ticket>>32], int(uint32(ticket))
	defer rs.release(r)
	if refusal == nil && r.request.Version > wire.Version3 {
		return
	}
	var result wire.Result
	if refusal != nil {
		result = wire.Result{Verdict: verdictOf(refusal), Remark: refusal.Error()}
		r.deposed = r.deposed || broker.Deposed(refusal)
	}
	start := 0
	if record > 0 {
		start = r.ends[record-1]
	}
	for result.ID = range r.ids[start:r.ends[record]].All() {
		r.reply = result.Append(r.reply)
		if refusal != nil && !r.deposed {
			rs.session.server.metrics.refuse(rs.session, "send", refusal)
		}
	}
}

func verdictOf(refusal error) wire.Verdict {
	if errors.Is(refusal, broker.ErrIllegal) || errors.Is(refusal, errName) || errors.Is(refusal, errDenied) || errors.Is(refusal, store.ErrForbidden) {
		return wire.Blocked
	}
	return wire.NotStored
}

// release answers r once nothing is left of it. It needs mu.
func (rs *receipts) release(r *receipt) {
	if r.unsettled--; r.unsettled > 0 {
		return
	}
	visit := rs.session.visit
	if r.deposed {
		visit.Close(relay.ReasonMoved) // so that the client's next attempt is held
	}
	if r.failed {
		r.reply = r.request.Answer(wire.Failure).Begin(r.reply)
	}
	// Only a member that relays a send has a copy to give the next leader.
	if !r.deposed || !visit.Relayed {
		visit.Writes.Queue(wire.End(r.reply))
	}
	if cap(r.ids)+cap(r.reply) > maxIdleReceiptBytes {
		r.ids, r.ends, r.reply = nil, nil, nil
	}
	rs.idle = append(rs.idle, r)
}
