package store

import (
	"cmp"
	"encoding/binary"
	"math"

	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/kv"
)

// A timer is a Pebble key that sorts by due time, with the send that fires it as the value. So
// delayed messages take no memory and do not hold the log. Apply never reads a timer: the
// leader does, and apply tells from a timerState whether what it read is still so.
type timerState struct {
	// round counts the firings that have been applied.
	round uint64
	// unsettled is the earliest timer that has been added or deleted since the last of them.
	unsettled timerID
	// marksSweptAt is when the marks of old recalls were last deleted.
	marksSweptAt int64
}

func (t timerState) encode(w codec.Writer) codec.Writer {
	return w.Uint(t.round).Int(t.unsettled.dueAt).Uint(uint64(t.unsettled.position)).Int(t.marksSweptAt)
}

func decodeTimerState(r *codec.Reader) timerState {
	return timerState{round: r.Uint(), unsettled: timerID{r.Int(), Position(r.Uint())}, marksSweptAt: r.Int()}
}

// timerID is what timers sort by. A scan begins at one, and not at a time: it would
// otherwise step over all that has fired of a burst, again and again.
type timerID struct {
	dueAt    int64
	position Position
}

var noTimer = timerID{dueAt: math.MaxInt64}

func (t timerID) before(other timerID) bool {
	return cmp.Or(cmp.Compare(t.dueAt, other.dueAt), cmp.Compare(t.position, other.position)) < 0
}

func (t *timerID) lowerTo(other timerID) {
	if other.before(*t) {
		*t = other
	}
}

func decodeTimerKey(key []byte) timerID {
	return timerID{dueAt: int64(binary.BigEndian.Uint64(key[1:])), position: Position(binary.BigEndian.Uint64(key[9:]))}
}

func timerKey(dueAt int64, position Position) []byte {
	key := binary.BigEndian.AppendUint64(append(make([]byte, 0, 17), keyTimer), uint64(max(dueAt, 0)))
	return binary.BigEndian.AppendUint64(key, uint64(position))
}

func (s *Store) addTimer(q *queue, dueAt int64, position Position, messages []byte) {
	head := sendHead{topic: []byte(q.topic.name), queue: int(q.index), dueAt: dueAt, fires: position}
	s.unsaved.value = append(head.encode(s.unsaved.value[:0]), messages...)
	s.unsaved.set(timerKey(dueAt, position), s.unsaved.value)
	s.unsettle(timerID{dueAt, position})
	s.nextDue.lowerTo(timerID{dueAt, position})
}

func (s *Store) deleteTimer(t timerID) {
	s.unsaved.delete(timerKey(t.dueAt, t.position))
	s.unsettle(t)
}

func (s *Store) unsettle(t timerID) {
	s.timers.unsettled.lowerTo(t)
	s.unsaved.timers = true
}

// saveTimers lets a reader of Pebble see every timer as it is now. The caller holds mu.
func (s *Store) saveTimers() error {
	if !s.unsaved.timers {
		return nil
	}
	return s.save()
}

// Firing is the record that moves the earliest timers' messages to their queues. It may
// have none, and then only settles the timers for the next.
//
//	round | send...
type Firing struct {
	round uint64
	sends codec.Writer
}

func (*Firing) kind() recordKind                     { return kindFiring }
func (f *Firing) encode(w codec.Writer) codec.Writer { return append(w.Uint(f.round), f.sends...) }

// Size returns the bytes of its messages.
func (f *Firing) Size() int { return len(f.sends) }

// manyTimers are cheaper to delete as a range. For fewer it is not worth what a range costs every reader of Pebble.
const manyTimers = 256

func (s *Store) applyFiring(r *codec.Reader, in applying, outcome *Outcome) error {
	if r.Uint() != s.timers.round {
		return r.Err() // another firing has come first, from this leader or another
	}
	fired := s.fired[:0]
	for r.More() {
		head, messages, err := decodeSend(r.Bytes())
		if err != nil {
			return err
		}
		timer := timerID{head.dueAt, head.fires}
		if !timer.before(s.timers.unsettled) || timer.dueAt > s.clock {
			break
		}
		if fired = append(fired, timer); s.orphaned(head.topic, head.fires) {
			continue
		}
		rest := *r
		var one Outcome
		if err := s.applyMessages(FromProducer, head, messages, in.upTo(rest.Rest()), &one); err != nil {
			return err
		}
		outcome.Count, outcome.Refusal = outcome.Count+one.Count, cmp.Or(outcome.Refusal, one.Refusal)
	}
	if n := len(fired); n >= manyTimers {
		s.unsaved.deleteRange(timerKey(fired[0].dueAt, fired[0].position), timerKey(fired[n-1].dueAt, fired[n-1].position+1))
	} else {
		for _, timer := range fired {
			s.deleteTimer(timer)
		}
	}
	s.timers.round++
	s.timers.unsettled, s.unsaved.timers, s.fired = noTimer, true, fired
	return nil
}

// DueTimers reports whether any timer is due, and fills f with about maxBytes of the earliest.
// It finds them again until a firing of theirs has been applied. Calls must not overlap.
func (s *Store) DueTimers(nowMillis int64, maxBytes int, f *Firing) (due bool, err error) {
	s.mu.Lock()
	from, state := s.nextDue, s.timers
	if from.dueAt > nowMillis {
		s.mu.Unlock()
		return false, nil
	}
	// Timers that are added during the scan lower nextDue again.
	s.nextDue = noTimer
	err = s.saveTimers()
	s.mu.Unlock()

	f.round, f.sends = state.round, f.sends[:0]
	earliest := noTimer
	if err == nil {
		err = kv.Scan(s.db, timerKey(from.dueAt, from.position), []byte{keyTimer + 1}, func(key, value []byte) error {
			timer := decodeTimerKey(key)
			if earliest.lowerTo(timer); timer.dueAt > nowMillis || !timer.before(state.unsettled) || f.Size() >= maxBytes {
				return kv.ErrStop
			}
			f.sends = f.sends.Bytes(value)
			return nil
		})
	}
	if err != nil {
		earliest = from
	}
	s.mu.Lock()
	s.nextDue.lowerTo(earliest)
	s.mu.Unlock()
	return err == nil && earliest.dueAt <= nowMillis, err
}
