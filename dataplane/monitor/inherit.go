package monitor

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/monitor/tree"
	"github.com/millrace/millrace/dataplane/wal"
)

var errNoRoom = errors.New("its disk is full")

// Receipt says what a monitor has of another's share.
type Receipt struct {
	// Held is set once all of it is durable here.
	Held bool
	// LogEnd is where the traces that have come stop, in the other's log.
	LogEnd  wal.Address
	Attempt uint64
}

// attempt lives in memory alone. A crash may take the pieces that have come, and so ends it.
type attempt struct {
	id     uint64
	pieces uint32
	// rollups have been given a part for each span, and are worth folding.
	rollups map[reportID]growth
}

// Settle ends any attempt to bring a share here, so that the answer stays true until the next one opens.
func (m *Monitor) Settle(ctx context.Context, share Share) (Receipt, error) {
	m.estate.Lock()
	defer m.estate.Unlock()
	return m.settle(ctx, share)
}

func (m *Monitor) settle(ctx context.Context, share Share) (receipt Receipt, _ error) {
	delete(m.attempts, share)
	err := m.inStore(func(l ledger) error {
		e, known := l[share]
		if receipt = (Receipt{Held: e.stage == held, LogEnd: e.logEnd}); !known {
			return nil
		}
		if e.stage == hiddenPieces {
			if err := m.store.discard(share); err != nil {
				return err
			}
			if err := (entry{noPieces, e.logEnd}).write(m.store.db, share); err != nil {
				return err
			}
		}
		return m.store.flush(ctx)
	})
	return receipt, err
}

// inStore keeps folding, expiry and Close away from work.
func (m *Monitor) inStore(work func(ledger) error) error {
	m.keeping.Lock()
	defer m.keeping.Unlock()
	if m.ctx.Err() != nil {
		return context.Cause(m.ctx)
	}
	l, err := readLedger(m.store.db)
	if err != nil {
		return err
	}
	return work(l)
}

// Inherit takes a parcel of a monitor that is leaving. Traces can be found as they come, and are
// told from their originals by their place. Reports all appear with the closing, from when
// results list the share as inherited.
func (m *Monitor) Inherit(ctx context.Context, p Parcel) (Receipt, error) {
	m.estate.Lock()
	defer m.estate.Unlock()
	switch {
	case m.Departure() != Staying:
		return Receipt{}, ErrLeaving
	case m.room.starved():
		return Receipt{}, errNoRoom
	case p.Opening != nil:
		return m.openAttempt(ctx, p)
	}
	a := m.attempts[p.Share]
	if a == nil || a.id != p.Attempt {
		return Receipt{}, errors.New("that attempt has ended")
	}
	delete(m.attempts, p.Share) // unless all of the parcel is taken
	if err := m.onWriter(ctx, func(w *writer) error { return w.adopt(p.Share, p.Records) }); err != nil {
		return Receipt{}, err
	}
	err := m.inStore(func(l ledger) error { return m.file(ctx, a, p, l[p.Share]) })
	if err == nil && p.Closing == nil {
		m.attempts[p.Share] = a
	}
	return Receipt{}, err
}

func (m *Monitor) openAttempt(ctx context.Context, p Parcel) (Receipt, error) {
	receipt, err := m.settle(ctx, p.Share)
	if err != nil || receipt.Held {
		return receipt, err
	}
	m.analysis.learn(*p.Opening)
	if err := m.inStore(func(ledger) error { return m.checkpoint(ctx) }); err != nil {
		return receipt, err
	}
	receipt.Attempt = rand.Uint64() //nolint:gosec // only unique, not secret
	m.attempts[p.Share] = &attempt{id: receipt.Attempt, rollups: map[reportID]growth{}}
	return receipt, nil
}

// learn keeps a change of policy from cutting the other's days anew, and dates its senders' traces as it did.
func (a *analysis) learn(o Opening) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.state.Horizon, a.reconfigured = max(a.state.Horizon, o.Horizon), true
	for sender, offset := range o.Zones {
		if _, known := a.state.Zones[sender]; !known && len(a.state.Zones) < tree.MaxZones {
			a.state.Zones[sender] = offset
		}
	}
}

// adopt logs another's blocks as counted already. They are dated now, since retention goes by the order of the log.
func (w *writer) adopt(share Share, records []Record) error {
	var b block
	for _, record := range records {
		if err := b.decode(record.Block); err != nil {
			return err
		}
		if len(b.entries) == 0 {
			continue
		}
		b.origin, b.refused = b.source(share, record.At), nil
		b.unixMilli = w.m.env.Clock.Now().UnixMilli()
		if w.m.room.refusing {
			return errNoRoom
		}
		if logged, err := w.append(&b); err != nil {
			return writeError{err}
		} else if !logged {
			return errNoRoom
		}
	}
	return w.commitChore()
}

// file stores a parcel's pieces, and notes how far its records go.
func (m *Monitor) file(ctx context.Context, a *attempt, p Parcel, e entry) (err error) {
	batch := m.store.db.NewBatch()
	defer batch.Close()
	for _, record := range p.Records {
		e.logEnd = record.Next
	}
	for _, piece := range p.Pieces {
		e.stage, err = hiddenPieces, errors.Join(err, a.write(batch, m.periods().schedule, p.Share, piece))
	}
	if p.Closing != nil {
		e.stage = held
		for _, share := range p.Closing.Inherited {
			err = errors.Join(err, entry{stage: held}.write(batch, share))
		}
	}
	if err = errors.Join(err, e.write(batch, p.Share)); err == nil {
		err = batch.Commit(pebble.NoSync)
	}
	if err != nil || p.Closing == nil {
		return err
	}
	m.store.noteParts(a.rollups)
	return m.store.flush(ctx)
}

func (a *attempt) write(batch *pebble.Batch, s schedule, share Share, piece Piece) error {
	span := reportID{spanMinutes, piece.Span, analyzer.Named(piece.Analyzer), piece.Domain}
	if span.analyzer == nil {
		return fmt.Errorf("%w as %.64q", ErrUnknownAnalyzer, piece.Analyzer)
	}
	day := s.locate(piece.Span).day
	rollup := reportID{dayMachines, day.start, span.analyzer, span.domain}
	if piece.Layer == spanTotals.tag {
		span.layer, rollup.layer = spanTotals, dayTotals
	}
	a.pieces++
	a.rollups[rollup] = a.rollups[rollup].plus(growth{addedBytes: len(piece.Table), addedParts: 1, sealedWith: day})
	return errors.Join(
		batch.Set(append(timeKey(domainTag, piece.Span), piece.Domain...), nil, nil),
		batch.Set(span.inheritedKey(share, a.pieces), piece.Table, nil),
		batch.Set(rollup.inheritedKey(share, a.pieces), piece.Table, nil),
	)
}
