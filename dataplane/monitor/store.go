package monitor

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/kv"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/monitor/field"
	"github.com/millrace/millrace/dataplane/monitor/tree"
	"github.com/millrace/millrace/dataplane/wal"
	"github.com/millrace/millrace/dataplane/web/api"
)

// The store's keys. A span is its start in Unix milliseconds; it and a position are
// 8 bytes, big-endian. In a report's key, analyzer and domain are led by their length.
//
//	d | span | domain                        empty: the domain has room in the span
//	r | span | analyzer | domain | position  one part of a report
//	s                                        the state, as JSON
//
// Each save adds a part under its log position, and a report is the merge of its parts.
const (
	storeVersion = 1

	domainTag = 'd'
	reportTag = 'r'
	stateTag  = 's'
)

// state is saved in the same batch as the counts that it describes.
type state struct {
	// Position is where in the log the reports stop.
	Position wal.Address `json:"position"`
	// Horizon is the end of the latest minute that is in a report.
	Horizon  int64      `json:"horizon"`
	Schedule schedule   `json:"schedule"`
	Trees    api.Trees  `json:"trees"`
	Zones    tree.Zones `json:"zones"`
}

type reportID struct {
	span             int64
	analyzer, domain string
}

func spanKey(tag byte, span int64) []byte {
	return binary.BigEndian.AppendUint64([]byte{tag}, uint64(span))
}

func spanOfKey(key []byte) int64 { return int64(binary.BigEndian.Uint64(key[1:])) }

func domainKey(span int64, domain string) []byte { return append(spanKey(domainTag, span), domain...) }

func (id reportID) partKey(position wal.Address) []byte {
	key := field.AppendBytes(field.AppendBytes(spanKey(reportTag, id.span), id.analyzer), id.domain)
	return binary.BigEndian.AppendUint64(key, uint64(position))
}

// scanParts visits a report's parts, oldest first.
func (id reportID) scanParts(r pebble.Reader, visit func(key, part []byte) error) error {
	if err := kv.Scan(r, id.partKey(0), id.partKey(^wal.Address(0)), visit); err != nil {
		return fmt.Errorf("reading the %s report from %s: %w", id.analyzer, utc(id.span), err)
	}
	return nil
}

// store keeps reports in Pebble.
type store struct {
	db *pebble.DB

	mu      sync.Mutex
	growing map[reportID]partSizes // reports with parts to fold, or an open period
}

func openStore(e env.Env, dir string) (*store, error) {
	db, err := kv.Open(e, dir, storeVersion)
	return &store{db: db, growing: map[reportID]partSizes{}}, err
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

func (s *store) hasDomain(span int64, domain string) (bool, error) {
	value, err := kv.Get(s.db, domainKey(span, domain))
	return value != nil, err
}

func (s *store) countDomains(span int64) (n int, err error) {
	err = kv.Scan(s.db, spanKey(domainTag, span), spanKey(domainTag, span+1), func(_, _ []byte) error {
		n++
		return nil
	})
	return n, err
}

// save adds a part to each report, atomically with the state. It is durable after flush.
func (s *store) save(st state, reports iter.Seq2[reportID, analyzer.Report]) error {
	batch := s.db.NewBatch()
	defer batch.Close()
	part, err := json.Marshal(st)
	err = errors.Join(err, batch.Set([]byte{stateTag}, part, nil))
	added := map[reportID]int{}
	for id, report := range reports {
		err = errors.Join(err, batch.Set(domainKey(id.span, id.domain), nil, nil))
		if part = report.Encode(part[:0]); len(part) > 0 {
			err = errors.Join(err, batch.Set(id.partKey(st.Position), part, nil))
			added[id] = len(part)
		}
	}
	if err == nil {
		err = batch.Commit(pebble.NoSync)
	}
	if err != nil {
		return fmt.Errorf("saving reports: %w", err)
	}
	s.noteParts(added)
	return nil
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

// nextSpan returns the first span in the interval that has any report.
func nextSpan(r pebble.Reader, within interval) (span int64, found bool, err error) {
	err = kv.Scan(r, spanKey(domainTag, within.start), spanKey(domainTag, within.end), func(key, _ []byte) error {
		span, found = spanOfKey(key), true
		return kv.ErrStop
	})
	return span, found, err
}

// expire deletes the reports of spans that start before a moment, and frees their room.
func (s *store) expire(ctx context.Context, before int64) error {
	if _, found, err := nextSpan(s.db, interval{end: before}); !found {
		return err
	}
	// Reports go first, so that a crash in between leaves the rest to be found again.
	for _, tag := range []byte{reportTag, domainTag} {
		if err := s.db.DeleteRange(spanKey(tag, 0), spanKey(tag, before), pebble.NoSync); err != nil {
			return err
		}
	}
	return s.db.Compact(ctx, spanKey(reportTag, 0), spanKey(reportTag, before), false)
}
