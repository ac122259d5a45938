package broker

import (
	"fmt"
	"sync"
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/replica"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

const (
	// entryBytes is where a batch is closed. One large record may take it further.
	entryBytes = 1 << 20
	// maxPendingBytes bounds what waits for the disk. Sends are refused first, so
	// that consumers can still commit.
	maxPendingSendBytes = 48 << 20
	maxPendingBytes     = 64 << 20
	maxSpareProposals   = 8
)

// ErrBusy refuses a write because too much is already waiting for the disk.
var ErrBusy = fmt.Errorf("the disk is behind: over %d MiB are waiting to be written", maxPendingSendBytes>>20)

// Confirmer learns what became of the records that it submitted, in their order.
// Its methods run on the commit loop, and must not block.
type Confirmer interface {
	// Confirm is given the submitter's ticket, and an outcome that is valid during
	// the call. Unless that is a refusal, the record is durable.
	Confirm(ticket uint64, outcome *store.Outcome)
	// Flush follows the last Confirm of each commit.
	Flush()
}

// waiter may have no confirmer.
type waiter struct {
	confirmer Confirmer
	ticket    uint64
}

// proposal is a batch on its way to the log, with one waiter for each record.
type proposal struct {
	batch   store.Batch
	waiters []waiter
	sends   sendRuns

	entry      peer.Point
	proposedAt time.Time
}

// intake collects records while the commit loop is busy with earlier ones.
type intake struct {
	mu     sync.Mutex
	queued []*proposal // the last is still open
	spare  []*proposal
	// large has the spares that large records have stretched. The collector frees them once those stop coming.
	large sync.Pool
	// pendingBytes counts what has been added and not yet recycled.
	pendingBytes int64
	// opened and recycled count proposals.
	opened, recycled uint64
	answered         sync.Cond
	leading, closed  bool
}

func newIntake() *intake {
	in := &intake{}
	in.answered.L = &in.mu
	return in
}

// add copies record unless more than limit bytes are pending. It does not wake the commit loop.
func (in *intake) add(record store.Record, w waiter, limit int64) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case in.closed:
		return ErrStopping
	case !in.leading:
		return replica.ErrNotLeader
	case in.pendingBytes > limit:
		return ErrBusy
	}
	p := in.open()
	before := p.batch.Len()
	p.batch.Add(record)
	p.sends.note(record, len(p.waiters))
	p.waiters = append(p.waiters, w)
	in.pendingBytes += int64(p.batch.Len() - before)
	return nil
}

func (in *intake) open() *proposal {
	if n := len(in.queued); n > 0 && in.queued[n-1].batch.Len() < entryBytes {
		return in.queued[n-1]
	}
	p, _ := in.large.Get().(*proposal)
	if n := len(in.spare); p == nil && n > 0 {
		p, in.spare = in.spare[n-1], in.spare[:n-1]
	} else if p == nil {
		p = new(proposal)
	}
	in.queued = append(in.queued, p)
	in.opened++
	return p
}

// take appends all that is queued to proposals.
func (in *intake) take(proposals []*proposal) []*proposal {
	in.mu.Lock()
	defer in.mu.Unlock()
	proposals = append(proposals, in.queued...)
	clear(in.queued)
	in.queued = in.queued[:0]
	return proposals
}

func (in *intake) recycle(p *proposal) {
	size := p.batch.Len()
	p.batch.Reset()
	p.sends.reset()
	clear(p.waiters)
	p.waiters = p.waiters[:0]

	in.mu.Lock()
	defer in.mu.Unlock()
	in.pendingBytes -= int64(size)
	in.recycled++
	in.answered.Broadcast()
	if size >= 2*entryBytes {
		in.large.Put(p)
	} else if len(in.spare) < maxSpareProposals && p.batch.Cap() < 3*entryBytes {
		in.spare = append(in.spare, p)
	}
}

func (in *intake) pending() int64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.pendingBytes
}

// await returns when as many proposals have been answered as had been opened.
func (in *intake) await() {
	in.mu.Lock()
	defer in.mu.Unlock()
	for opened := in.opened; in.recycled < opened; {
		in.answered.Wait()
	}
}

func (in *intake) setLeading(leading bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.leading = leading
}

// close refuses all later records.
func (in *intake) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
}

// awaited is the Confirmer of a caller that blocks.
type awaited chan error

func (a awaited) Confirm(_ uint64, outcome *store.Outcome) { a <- outcome.Refusal }
func (awaited) Flush()                                     {}

// write returns when records are durable and applied, with the first refusal if any.
func (b *Broker) write(records ...store.Record) (err error) {
	done := make(awaited, len(records))
	added := 0
	for _, record := range records {
		if err = b.intake.add(record, waiter{confirmer: done}, maxPendingBytes); err != nil {
			break
		}
		added++
	}
	for range added {
		b.Flush()
		if refusal := <-done; err == nil {
			err = refusal
		}
	}
	return err
}

// note adds a record that nobody waits for. It goes with the next commit, or at the next tick.
func (b *Broker) note(record store.Record) error {
	return b.intake.add(record, waiter{}, maxPendingBytes)
}

// Flush starts the commit of all that has been submitted. A caller that submits
// many records calls it once, after the last.
func (b *Broker) Flush() { b.seat.Wake() }
