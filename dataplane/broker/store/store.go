// Package store is the broker's state machine. Everything in it is derived from
// the replicated log by Apply, which is deterministic, and is saved to Pebble in
// checkpoints. Messages stay in the log; the consumer log points at them.
//
// One goroutine calls Apply and one calls Reclaim and PlanExpiry. Any goroutine may
// call the rest. No lock that Apply needs is held across a read of the disk.
package store

import (
	"errors"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/kv"
	"github.com/millrace/millrace/dataplane/replica"
	"github.com/millrace/millrace/dataplane/wal"
)

// Store is an open state machine.
type Store struct {
	log     *wal.Log
	db      *pebble.DB
	decoded refCache

	// checkpointing orders checkpoints, and guards flushed.
	checkpointing sync.Mutex
	flushed       replica.Applied

	keyChains keyChains

	mu sync.RWMutex
	progress
	topics     map[string]*topic
	topicsByID map[topicID]*topic
	topicCache topicCache
	// subscriptions are by topic and then group. One may precede its topic.
	subscriptions     map[string]map[string]*subscription
	subscriptionCount int
	topicsByGroup     topicsByGroup
	members           map[Member]struct{}
	positions         positionIndex
	keys              keyIndex
	transactions      transactions
	locks             map[lockKey][]holder
	shared            shared
	admin             administered
	// books are the subscriptions that lease.
	books                     map[*book]struct{}
	leaseCount, consumerCount int
	// nextDue is no later than the earliest timer.
	nextDue timerID
	// fired is applyFiring's memory.
	fired   []timerID
	unsaved unsaved
}

// progress is the state that every entry moves.
type progress struct {
	applied replica.Applied
	// clock is the latest stamp of any entry.
	clock        int64
	nextPosition Position
	lastTopicID  topicID
	// enqueuedBytes is the size of every message that has ever joined a queue.
	enqueuedBytes int64
	// floor is where new queues begin, and 0 in a group that was never restored.
	floor  Offset
	timers timerState
}

// Open loads the checkpoint in dir. The caller then applies the log from Applied.
func Open(e env.Env, dir string, log *wal.Log) (*Store, error) {
	db, err := kv.Open(e, dir, checkpointFormat)
	if err != nil {
		return nil, err
	}
	s := &Store{
		log:           log,
		db:            db,
		progress:      progress{nextPosition: 1},
		topics:        map[string]*topic{},
		topicsByID:    map[topicID]*topic{},
		subscriptions: map[string]map[string]*subscription{},
		topicsByGroup: topicsByGroup{},
		members:       map[Member]struct{}{},
		books:         map[*book]struct{}{},
		shared:        shared{changed: make(chan struct{})},
		unsaved:       unsaved{batch: db.NewBatch(), subscriptions: map[*subscription]struct{}{}},
	}
	if err = s.load(); err == nil {
		err = errors.Join(s.loadShared(), s.loadAdministered(), s.loadBooks(), s.loadGaps(), s.loadKeys(), s.loadTransactions(), s.loadLocks(), s.checkLogStart())
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.flushed = s.applied
	return s, nil
}

// Close drops whatever is newer than the last checkpoint; the log still has it.
func (s *Store) Close() error {
	return errors.Join(s.unsaved.batch.Close(), s.db.Close())
}

// Applied returns the last entry that the state includes.
func (s *Store) Applied() replica.Applied {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.applied
}

// EnqueuedBytes returns the size of every message that has ever joined a queue.
func (s *Store) EnqueuedBytes() int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.enqueuedBytes
}

// Totals counts what the store holds.
type Totals struct {
	Topics, Groups int
	Messages       int64
}

// Totals takes time in proportion to the number of queues and subscriptions.
func (s *Store) Totals() Totals {
	s.mu.RLock()
	defer s.mu.RUnlock()
	groups := map[string]struct{}{}
	for _, byGroup := range s.subscriptions {
		for group := range byGroup {
			groups[group] = struct{}{}
		}
	}
	totals := Totals{Topics: len(s.topics), Groups: len(groups)}
	for _, t := range s.topics {
		for _, q := range t.queues {
			totals.Messages += q.count(q.min, q.next)
		}
	}
	return totals
}

// DiskBytes returns the size of the checkpoint's files.
func (s *Store) DiskBytes() int64 { return int64(s.db.Metrics().DiskSpaceUsage()) }
