package monitor

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/kv"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/monitor/field"
	"github.com/millrace/millrace/dataplane/monitor/tree"
	"github.com/millrace/millrace/dataplane/wal"
	"github.com/millrace/millrace/dataplane/way"
	"github.com/millrace/millrace/dataplane/web/api"
)

// The store's keys. A start or a span is Unix milliseconds; they and a position are 8
// bytes, big-endian. In a part's key, analyzer and domain are led by their length.
//
//	d     | span | domain                                                  empty: the domain has room in the span
//	i     | share (8 bytes)                                                an entry of the ledger
//	layer | start | analyzer | domain | position | span | piece (4 bytes)  a piece of a part of a report
//	s                                                                      the state, as JSON
//	u                                                                      while a save is unfinished, the start of its first day
//	x                                                                      the start before which reports have been deleted
//
// Each save adds a part under its log position, and a report is the merge of its parts.
// An inherited piece has position 0, and its share in place of the span.
const (
	storeVersion = 1

	domainTag     = 'd'
	shareTag      = 'i'
	stateTag      = 's'
	unfinishedTag = 'u'
	expiredTag    = 'x'
)

// layer is one of the grains at which reports are kept. Each save adds to all of them at
// once, so they always agree: on today, on late trees and after a crash.
type layer struct {
	tag   byte
	view  analyzer.View
	daily bool
}

var (
	spanMinutes = &layer{tag: 'r', view: analyzer.Everything}
	spanTotals  = &layer{tag: 'p', view: analyzer.View{ByDetail: true}}
	dayMachines = &layer{tag: 'm', view: analyzer.View{ByDetail: true, ByMachine: true}, daily: true}
	dayTotals   = &layer{tag: 'n', view: spanTotals.view, daily: true}

	layers = []*layer{spanMinutes, spanTotals, dayMachines, dayTotals}
)

// state is saved last, and makes the parts up to its position count.
type state struct {
	// Position is where in the log the reports stop.
	Position wal.Address `json:"position"`
	// Horizon is the end of the latest minute in which a tree was counted. RefusalHorizon
	// is that for refused frames, whose times no client's clock has confirmed.
	Horizon        int64      `json:"horizon"`
	RefusalHorizon int64      `json:"refusalHorizon"`
	Schedule       schedule   `json:"schedule"`
	Trees          api.Trees  `json:"trees"`
	Zones          tree.Zones `json:"zones"`
}

// reportID names a stored report: that of a span or a day, by its start.
type reportID struct {
	layer    *layer
	start    int64
	analyzer *analyzer.Analyzer
	domain   string
}

func timeKey(tag byte, start int64) []byte {
	return binary.BigEndian.AppendUint64([]byte{tag}, uint64(start))
}

func timeOfKey(key []byte) int64 { return int64(binary.BigEndian.Uint64(key[1:])) }

// prefix begins the keys of the report's parts, or without a domain, of every domain's.
func (id reportID) prefix() []byte {
	key := field.AppendBytes(timeKey(id.layer.tag, id.start), id.analyzer.Name)
	if id.domain == "" {
		return key
	}
	return field.AppendBytes(key, id.domain)
}

func partOfKey(key []byte) []byte { return key[:len(key)-4] }

func positionOfKey(key []byte) wal.Address {
	return wal.Address(binary.BigEndian.Uint64(key[len(key)-20:]))
}

func namesOfKey(key []byte) (of, domain []byte) {
	r := field.NewReader(key[1+8:])
	return r.Bytes(), r.Bytes()
}

// scan visits the pieces of the report's parts, oldest first.
func (id reportID) scan(r pebble.Reader, visit func(key, piece []byte) error) error {
	if err := kv.Scan(r, id.prefix(), binary.BigEndian.AppendUint64(id.prefix(), math.MaxUint64), visit); err != nil {
		return id.failure(err)
	}
	return nil
}

func (id reportID) failure(err error) error {
	return fmt.Errorf("reading the %s report from %s: %w", id.analyzer.Name, utc(id.start), err)
}

// store keeps reports in Pebble.
type store struct {
	db        *pebble.DB
	overflows prometheus.Counter
	// savedAt is the position of the latest save that has finished.
	savedAt atomic.Uint64

	mu      sync.Mutex
	growing map[reportID]growth // reports with parts to fold, or that are not yet sealed
}

func openStore(e env.Env, dir string, overflows prometheus.Counter) (*store, error) {
	e.FS = way.Writing(e.FS)
	db, err := kv.Open(e, dir, storeVersion)
	return &store{db: db, overflows: overflows, growing: map[reportID]growth{}}, err
}

func (s *store) close() error { return s.db.Close() }

func (s *store) diskBytes() int64 { return int64(s.db.Metrics().DiskSpaceUsage()) }

func (s *store) loadState() (saved state, err error) {
	saved = state{Trees: api.Trees{Refused: map[string]uint64{}}, Zones: tree.Zones{}}
	encoded, err := kv.Get(s.db, []byte{stateTag})
	if encoded != nil && err == nil {
		err = json.Unmarshal(encoded, &saved)
	}
	return saved, err
}

func (s *store) eachDomain(span int64, visit func(domain string)) error {
	from := timeKey(domainTag, span)
	return kv.Scan(s.db, from, timeKey(domainTag, span+1), func(key, _ []byte) error {
		visit(string(key[len(from):]))
		return nil
	})
}

func (s *store) flush(ctx context.Context) error {
	flushed, err := s.db.AsyncFlush()
	if err != nil {
		return err
	}
	select {
	case <-flushed:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("flushing reports: %w", ctx.Err())
	}
}

// deletedBefore returns the start before which spans and days have been deleted.
func deletedBefore(r pebble.Reader) (int64, error) {
	value, err := kv.Get(r, []byte{expiredTag})
	start := field.NewReader(value)
	return int64(start.Uvarint()), err
}

// expire deletes the spans and the days that start before a moment, and frees their room.
func (s *store) expire(ctx context.Context, before int64) error {
	var found bool
	err := kv.Scan(s.db, timeKey(domainTag, 0), timeKey(domainTag, before), func(_, _ []byte) error {
		found = true
		return kv.ErrStop
	})
	if !found {
		return err
	}
	deleted, err := deletedBefore(s.db)
	batch := s.db.NewBatch()
	defer batch.Close()
	err = errors.Join(err, batch.Set([]byte{expiredTag}, binary.AppendUvarint(nil, uint64(max(deleted, before))), nil),
		batch.DeleteRange(timeKey(domainTag, 0), timeKey(domainTag, before), nil))
	for _, l := range layers {
		err = errors.Join(err, batch.DeleteRange(timeKey(l.tag, 0), timeKey(l.tag, before), nil))
	}
	if err == nil {
		err = batch.Commit(pebble.NoSync)
	}
	for _, l := range layers {
		if err == nil {
			err = s.db.Compact(ctx, timeKey(l.tag, 0), timeKey(l.tag, before), false)
		}
	}
	return err
}
