package monitor

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/glob"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/monitor/trace"
	"github.com/millrace/millrace/dataplane/monitor/tree"
	"github.com/millrace/millrace/dataplane/wal"
)

// maxLookups run at once, and the others wait. They have slots of their own, so that no report holds them up.
const maxLookups = 2

const indexDir = "index"

// traces finds trees in the log.
type traces struct {
	*trace.Index
	m      *Monitor
	decode tree.Decoder
	slots  chan struct{}
}

func openTraces(m *Monitor, dir string, decode tree.Decoder) (_ *traces, err error) {
	t := &traces{m: m, decode: decode, slots: make(chan struct{}, maxLookups)}
	t.Index, err = trace.OpenIndex(m.env, dir, m.log, func(record []byte) (iter.Seq[[]byte], error) {
		var b block
		err := b.decode(record)
		return t.idsIn(&b), err
	})
	return t, err
}

// close waits for the running lookups, and lets none begin.
func (t *traces) close() {
	for range maxLookups {
		t.slots <- struct{}{}
	}
}

// idsIn yields the ids under which a block is indexed. It reads only headers.
func (t *traces) idsIn(b *block) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		head := tree.Tree{HeaderOnly: true}
		// A block that is cut short is for the cursor to report.
		_ = b.each(func(frame []byte, _ int64) error {
			if t.decode(&head, frame, time.Time{}, nil) != nil {
				return nil
			}
			for _, id := range [...][]byte{head.ID, trace.Anchor(&head.Header)} {
				if len(id) > 0 && !yield(id) {
					return errEnough
				}
			}
			return nil
		})
	}
}

var errEnough = errors.New("no more trees are wanted")

// Find returns this server's synced trees that a request asks for, newest blocks first. It is a trace.Finder.
func (m *Monitor) Find(ctx context.Context, request trace.Request) (trace.Found, error) {
	select {
	case m.traces.slots <- struct{}{}:
		defer func() { <-m.traces.slots }()
	case <-ctx.Done():
		return trace.Found{}, ctx.Err()
	case <-m.ctx.Done():
		return trace.Found{}, context.Cause(m.ctx)
	}
	l := lookup{traces: m.traces, request: request, ids: setOf(request.IDs), anchors: setOf(request.Anchors)}
	blocks, failed := m.traces.Find(ctx, slices.Concat(request.IDs, request.Anchors))
	for _, at := range blocks {
		if ctx.Err() != nil || l.found.More {
			break
		}
		if err := l.read(at); err != nil && !errors.Is(err, wal.ErrTrimmed) && !errors.Is(err, errEnough) {
			failed = err
		}
	}
	if failed != nil && ctx.Err() == nil {
		m.env.Log.Error(failed, "A part of the traces cannot be searched")
		l.found.Gaps = []string{fmt.Sprintf("a part of the log on %s cannot be read", request.Shard)}
	}
	return l.found, ctx.Err()
}

func setOf(ids []string) map[string]bool {
	set := make(map[string]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}

// lookup is one call of Find.
type lookup struct {
	*traces
	request      trace.Request
	ids, anchors map[string]bool
	found        trace.Found
	bytes        int

	block block
	tree  tree.Tree
	zones tree.Zones
}

func (l *lookup) read(at wal.Address) error {
	_, record, err := l.m.log.NewCursor(at).Next()
	if err == nil {
		err = l.block.decode(record)
	}
	if err != nil {
		return err
	}
	source := l.block.source(l.m.share, at)
	place := trace.Place{Share: source.share, Block: source.at}
	return l.block.each(func(frame []byte, arrivalMilli int64) error {
		if place.Frame++; !l.wants(frame) || l.request.Skip[place] {
			return nil
		}
		if l.found.More = len(l.found.Hits) >= l.request.MaxTrees || l.bytes >= l.request.MaxBytes; l.found.More {
			return errEnough
		}
		if l.zones == nil {
			l.zones = l.m.Zones()
		}
		arrival := time.UnixMilli(arrivalMilli)
		if l.tree.HeaderOnly = false; l.decode(&l.tree, frame, arrival, l.zones) == nil {
			hit := trace.Hit{Place: place, Tree: trace.View(&l.tree, arrival)}
			hit.Bytes = trace.BytesOf(&hit.Tree)
			hit.Tree.Shard = l.request.Shard
			l.found.Hits, l.bytes = append(l.found.Hits, hit), l.bytes+hit.Bytes
		}
		return nil
	})
}

func (l *lookup) wants(frame []byte) bool {
	t := &l.tree
	if t.HeaderOnly = true; l.decode(t, frame, time.Time{}, nil) != nil {
		return false
	}
	return (l.ids[trace.Text(t.ID)] || l.anchors[trace.Text(trace.Anchor(&t.Header))]) && len(t.Domain) > 0 &&
		!glob.Set(l.m.settings.Load().ExcludeDomains).Match(string(analyzer.Clip(t.Domain, analyzer.MaxLabelBytes)))
}

// TakingSince returns since when this server has been running, and has refused nothing for lack of room.
func (m *Monitor) TakingSince() time.Time { return time.UnixMilli(m.room.takingSince.Load()) }
