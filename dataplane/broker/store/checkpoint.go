package store

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/kv"
	"github.com/millrace/millrace/dataplane/replica"
)

// checkpointFormat numbers the keys below and their values.
const checkpointFormat = 1

// Each key starts with one of these. Numbers in keys are big-endian, to sort.
// The lower-case ones are loaded into memory, in this order, and after keyProgress
// they are the same on every replica.
const (
	keyProgress     = 'a' //                       -> progress
	keyTopic        = 'b' // topic id              -> name, spec, origin, settings
	keyQueue        = 'c' // topic id, queue       -> topic id, queue, bounds, sizes
	keySubscription = 'd' // topic, group          -> subscription
	keyMember       = 'e' // group, client         -> membership
	keySelf         = 'f' //                       -> this broker group's UUID, the catalogue's head
	keyCatalogue    = 'g' // the entry's key       -> revision, entry
	keyGaps         = 'h' // topic id, queue       -> gaps
	keyBook         = 'l' // topic, group          -> lanes
	keyConsumer     = 'm' // topic, group, name    -> consumer
	keyLease        = 'n' // topic, group, place   -> block of leases
	keyAdmin        = 'v' // section, name         -> see admin.go

	keyBlock         = 'B' // topic id, queue, end offset -> block of the consumer log
	keyShelf         = 'H' // topic, group, place         -> position, time, message
	keyLogStart      = 'L' //                             -> how far the log may have been trimmed
	keyMoved         = 'M' // topic id, queue, offset     -> position, message
	keyMovedPosition = 'O' // position + 1                -> block of one position
	keyPositions     = 'P' // end position                -> block of positions
	keyTimer         = 'T' // due time, position          -> the send that fires it
)

const (
	keyLock        = 'k' // group, topic, queue -> holders
	keyRecalled    = 'w' // due time, position  -> topic, id; it stays on the disk
	keyTransaction = 'x' // position            -> transaction

	keyJournal    = 'J' // first entry                  -> entries of the key index's open generation
	keyGeneration = 'K' // part, first position, bucket -> a sealed generation's head or bucket
	keyMovedKey   = 'N' // hash, position               -> nothing
	keyPrepared   = 'X' // position                     -> a transaction's send
)

func topicKey(id topicID) []byte {
	return binary.BigEndian.AppendUint32([]byte{keyTopic}, uint32(id))
}

func queueKey(prefix byte, q *queue) []byte {
	key := append(make([]byte, 0, 15), prefix)
	return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32(key, uint32(q.topic.id)), q.index)
}

// unsaved is what Pebble has yet to be given. It goes in as one batch together
// with the applied index, so whatever Pebble flushes is a consistent checkpoint.
type unsaved struct {
	batch        *pebble.Batch
	topics       []*topic
	queues, refs int
	// heldBytes is how much of transactions and the key index is only in memory.
	heldBytes     int
	subscriptions map[*subscription]struct{}
	// timers is set if the batch adds or deletes any, and value is the memory for making one.
	timers bool
	value  codec.Writer
	// failure stops a half-applied entry from ever being saved.
	failure error
}

func (u *unsaved) set(key, value []byte) { u.note(u.batch.Set(key, value, nil)) }
func (u *unsaved) delete(key []byte)     { u.note(u.batch.Delete(key, nil)) }

func (u *unsaved) deleteRange(from, to []byte) { u.note(u.batch.DeleteRange(from, to, nil)) }

func (u *unsaved) note(err error) { u.failure = cmp.Or(u.failure, err) }

func (u *unsaved) touch(q *queue) {
	if q.unsaved {
		return
	}
	q.unsaved = true
	u.queues++
	if t := q.topic; !t.unsaved {
		t.unsaved = true
		u.topics = append(u.topics, t)
	}
}

// large waits for more refs when they are spread over many queues, since each
// queue costs two keys however few it has.
func (u *unsaved) large() bool {
	return u.refs >= min(32_768+16*u.queues, 1<<21) || u.batch.Len()+u.heldBytes >= 1<<20+min(128*u.queues, 16<<20)
}

// UnsavedQueues returns how many queues the next checkpoint will have to write.
func (s *Store) UnsavedQueues() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.unsaved.queues
}

// saveQueues writes its keys in their order, in which Pebble takes them several times faster.
func (u *unsaved) saveQueues() {
	slices.SortFunc(u.topics, func(a, b *topic) int { return cmp.Compare(a.id, b.id) })
	queues := make([]*queue, 0, u.queues)
	for _, t := range u.topics {
		t.unsaved = false
		for _, q := range t.queues {
			if q.unsaved {
				q.unsaved, queues = false, append(queues, q)
				u.saveConsumerLog(q)
			}
		}
	}
	var w codec.Writer
	for _, q := range queues {
		w = w[:0].Uint(uint64(q.topic.id)).Uint(uint64(q.index)).Int(int64(q.min)).Int(int64(q.next)).Int(q.bytes).Int(q.bornAtBytes)
		for _, offset := range q.revived {
			w = w.Int(int64(offset))
		}
		u.set(queueKey(keyQueue, q), w)
	}
	clear(u.topics)
	u.topics, u.queues = u.topics[:0], 0
}

// save hands the state to Pebble, which keeps it in memory for now. The caller holds mu.
func (s *Store) save() error {
	u := &s.unsaved
	for sub := range u.subscriptions {
		u.set(sub.key(), sub.encodeState())
		if sub.book != nil {
			s.saveBook(sub.book)
		}
	}
	s.savePositions()
	s.saveKeys()
	s.saveTransactions()
	s.saveShared()
	// For very many queues, growing by doubling would leave tens of megabytes of garbage.
	if needed := 64*u.queues + 16*u.refs; needed > 4<<20 {
		small := u.batch
		u.batch = s.db.NewBatchWithSize(small.Len() + needed)
		u.note(cmp.Or(u.batch.Apply(small, nil), small.Close()))
	}
	u.saveQueues()
	u.set([]byte{keyProgress}, s.encodeCounters(s.applied.Encode(nil)))
	if u.failure != nil {
		return u.failure
	}
	u.note(u.batch.Commit(pebble.NoSync))
	u.note(u.batch.Close())
	u.batch, u.refs, u.heldBytes = s.db.NewBatch(), 0, 0
	u.timers, u.value = false, nil
	clear(u.subscriptions)
	return u.failure
}

func (p *progress) encodeCounters(w codec.Writer) codec.Writer {
	return p.timers.encode(w.Int(p.clock).Uint(uint64(p.nextPosition)).Uint(uint64(p.lastTopicID)).Int(p.enqueuedBytes).Int(int64(p.floor)))
}

func (s *Store) load() error {
	return kv.Scan(s.db, []byte{keyProgress}, []byte{keyMember + 1}, func(key, value []byte) error {
		r := codec.NewReader(value)
		switch key[0] {
		case keyProgress:
			s.applied = replica.DecodeApplied(&r)
			s.clock, s.nextPosition, s.lastTopicID, s.enqueuedBytes, s.floor = r.Int(), Position(r.Uint()), topicID(r.Uint()), r.Int(), Offset(r.Int())
			s.timers = decodeTimerState(&r)
		case keyTopic:
			t := s.addTopic(topicID(binary.BigEndian.Uint32(key[1:])), r.Text(), decodeTopicSpec(&r), decodeOrigin(&r))
			t.settings = catalogue.DecodeTopicSettings(&r)
		case keyQueue:
			q, err := s.queueByID(topicID(r.Uint()), int(r.Uint()))
			if err != nil {
				return fmt.Errorf("checkpoint key %x: %w", key, err)
			}
			q.min, q.next, q.bytes, q.bornAtBytes = Offset(r.Int()), Offset(r.Int()), r.Int(), r.Int()
			for q.savedMin = q.min; r.More(); {
				q.revived = append(q.revived, Offset(r.Int()))
			}
		case keySubscription:
			s.loadSubscription(&r)
		case keyMember:
			s.members[decodeMembership(&r).Member] = struct{}{}
		}
		if err := r.Err(); err != nil {
			return fmt.Errorf("checkpoint key %x: %w", key, err)
		}
		return nil
	})
}

// Checkpoint makes the state durable, so that recovery replays from here. It
// returns the entry that the checkpoint includes.
func (s *Store) Checkpoint() (replica.Applied, error) {
	s.checkpointing.Lock()
	defer s.checkpointing.Unlock()
	s.mu.Lock()
	mark := s.applied
	if mark.Index == s.flushed.Index {
		s.mu.Unlock()
		return mark, nil
	}
	err := s.save()
	s.mu.Unlock()
	if err == nil {
		err = s.db.Flush()
	}
	if err != nil {
		return s.flushed, fmt.Errorf("saving a checkpoint: %w", err)
	}
	s.flushed = mark
	return mark, nil
}
