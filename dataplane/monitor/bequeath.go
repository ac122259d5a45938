package monitor

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/millrace/millrace/dataplane/kv"
	"github.com/millrace/millrace/dataplane/monitor/tree"
	"github.com/millrace/millrace/dataplane/wal"
)

// parcelBytes fill a parcel.
const parcelBytes = 4 << 20

// Parcel is a step of one attempt to hand a share over. The first has Opening, and the last Closing.
type Parcel struct {
	Share Share
	// Attempt is what the heir answered to the opening.
	Attempt uint64

	Opening *Opening
	Records []Record
	Pieces  []Piece
	Closing *Closing
}

// Opening is what the heir must know before it takes any report.
type Opening struct {
	Horizon int64
	Zones   tree.Zones
}

// Record is one of the leaver's log.
type Record struct {
	At, Next wal.Address
	Block    []byte
}

// Piece is one of a span's stored report. The heir makes its own rollups, since its days may be cut otherwise.
type Piece struct {
	Layer            byte
	Span             int64
	Analyzer, Domain string
	Table            []byte
}

// Closing makes the share the heir's.
type Closing struct {
	// Inherited are the shares that the leaver had taken over itself.
	Inherited []Share
}

// Heir takes a parcel, as Inherit does.
type Heir func(context.Context, Parcel) (Receipt, error)

// bequest is one attempt.
type bequest struct {
	heir   Heir
	parcel Parcel
	bytes  int
}

// ShareBytes estimates the room that an heir needs. Rollups come with their minutes, until they are folded.
func (m *Monitor) ShareBytes() int64 {
	return m.log.BytesFrom(m.log.Start()) + m.traces.DiskBytes() + 2*m.store.diskBytes()
}

// Bequeath gives all traces and reports of a monitor that has stopped to an heir. It may be
// repeated after any failure, and must have returned before Close is called.
func (m *Monitor) Bequeath(ctx context.Context, heir Heir) error {
	if m.Departure() == Staying {
		return errors.New("the monitor is still taking trees")
	}
	if err := m.onWriter(ctx, (*writer).commitChore); err != nil {
		return err
	}
	if !m.analyzed.await(ctx, m.synced.get()) {
		return ctx.Err()
	}
	if _, _, err := m.analysis.save(); err != nil {
		return err
	}
	receipt, err := heir(ctx, Parcel{Share: m.share, Opening: &Opening{Horizon: m.analysis.horizon(), Zones: m.Zones()}})
	if err != nil || receipt.Held {
		return err
	}
	b := &bequest{heir: heir, parcel: Parcel{Share: m.share, Attempt: receipt.Attempt}}
	if err := b.sendLog(ctx, m.log, receipt.LogEnd); err != nil {
		return err
	}
	return b.sendReports(ctx, m.store)
}

func (b *bequest) sendLog(ctx context.Context, log *wal.Log, from wal.Address) error {
	for cursor := log.NewCursor(max(from, log.Start())); ; {
		at, record, err := cursor.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, wal.ErrTrimmed): // retention goes on meanwhile
			cursor = log.NewCursor(log.Start())
			continue
		case err != nil:
			return err
		}
		b.parcel.Records = append(b.parcel.Records, Record{at, cursor.Position(), slices.Clone(record)})
		if err := b.added(ctx, len(record)); err != nil {
			return err
		}
	}
}

func (b *bequest) sendReports(ctx context.Context, s *store) error {
	stored := s.db.NewSnapshot()
	defer stored.Close()
	ledger, err := readLedger(stored)
	if err != nil {
		return err
	}
	for _, l := range []*layer{spanMinutes, spanTotals} {
		err := kv.Scan(stored, []byte{l.tag}, []byte{l.tag + 1}, func(key, table []byte) error {
			if ledger.hides(key) {
				return nil
			}
			of, domain := namesOfKey(key)
			b.parcel.Pieces = append(b.parcel.Pieces, Piece{l.tag, timeOfKey(key), string(of), string(domain), slices.Clone(table)})
			return b.added(ctx, len(key)+len(table))
		})
		if err != nil {
			return err
		}
	}
	b.parcel.Closing = &Closing{Inherited: ledger.held()}
	return b.send(ctx)
}

func (b *bequest) added(ctx context.Context, bytes int) error {
	if b.bytes += bytes; b.bytes < parcelBytes {
		return nil
	}
	return b.send(ctx)
}

func (b *bequest) send(ctx context.Context) error {
	_, err := b.heir(ctx, b.parcel)
	b.parcel.Records, b.parcel.Pieces, b.bytes = nil, nil, 0
	return err
}
