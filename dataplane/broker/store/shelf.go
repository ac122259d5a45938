package store

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/kv"
)

// Shelve is the record that gives a long-held lease a copy of its message. Otherwise one
// stuck consumer would keep all that its group has acked since, and so the log.
type Shelve struct {
	topic, group string
	place        Place
	// copied is the value of the shelf's key: position | storedAt | message.
	copied []byte
}

func (Shelve) kind() recordKind { return kindShelve }

func (c Shelve) encode(w codec.Writer) codec.Writer {
	return append(w.Text(c.topic).Text(c.group).Int(int64(c.place.Queue)).Int(int64(c.place.Offset)), c.copied...)
}

func decodeShelve(r *codec.Reader) Shelve {
	return Shelve{topic: r.Text(), group: r.Text(), place: Place{Queue: int(r.Int()), Offset: Offset(r.Int())}, copied: r.Rest()}
}

func (s *Store) applyShelve(c Shelve) {
	b := s.book(c.topic, c.group)
	if b == nil {
		return
	}
	if l := b.leases.get(c.place); l != nil && !l.shelved {
		in := b.queue(l.Queue)
		in.logged.remove(l)
		in.shelved++
		l.shelved = true
		s.unsaved.set(b.placeKey(keyShelf, l.Place), c.copied)
		s.touchLease(b, l)
		s.advance(b, l.Queue)
	}
}

// PlanShelving finds the leases from before a time that keep plan from expiring more. It gives
// write their records, about maxBytes at a time.
func (s *Store) PlanShelving(plan Plan, leasedBefore int64, maxBytes int, write func(records []Record, bytes int) error) error {
	var page Page
	var records []Record
	size := 0
	for _, wanted := range plan.blocked {
		for b, places := range s.stragglers(wanted, leasedBefore) {
			for _, place := range places {
				page.buf = page.buf[:0]
				if err := s.readLeased(b, []granted{{Place: place}}, &page); errors.Is(err, ErrExpired) {
					continue
				} else if err != nil {
					return err
				}
				m := &page.Messages[0]
				copied := appendMessage(codec.Writer{}.Uint(uint64(m.Position)).Int(m.StoredAt), &m.Message)
				records = append(records, Shelve{topic: b.sub.Topic, group: b.sub.Group, place: place, copied: copied})
				if size += len(copied); size >= maxBytes {
					if err := write(records, size); err != nil {
						return err
					}
					records, size = nil, 0
				}
			}
		}
	}
	if len(records) == 0 {
		return nil
	}
	return write(records, size)
}

// stragglers yields each book's old leases within a span. It holds no lock while it yields.
func (s *Store) stragglers(sp span, leasedBefore int64) iter.Seq2[*book, []Place] {
	return func(yield func(*book, []Place) bool) {
		s.mu.RLock()
		groups := slices.Sorted(maps.Keys(s.subscriptions[sp.queue.topic.name]))
		s.mu.RUnlock()
		for _, group := range groups {
			var old []*lease
			s.mu.RLock()
			b := s.book(sp.queue.topic.name, group)
			if b != nil && int(sp.queue.index) < len(b.queues) {
				b.queues[sp.queue.index].logged.below(sp.Next, func(l *lease) {
					if l.leasedAt < leasedBefore {
						old = append(old, l)
					}
				})
			}
			s.mu.RUnlock()
			if !yield(b, sortedPlaces(old)) {
				return
			}
		}
	}
}

func (s *Store) readShelved(b *book, place Place, page *Page) (err error) {
	key := b.placeKey(keyShelf, place)
	value, err := kv.Get(s.db, key)
	if value == nil && err == nil {
		// It may have been shelved since the last save.
		s.mu.Lock()
		err = s.save()
		s.mu.Unlock()
		if err == nil {
			value, err = kv.Get(s.db, key)
		}
	}
	if err != nil {
		return err
	}
	if value == nil {
		return ErrExpired
	}
	r := codec.NewReader(append(page.grow(len(value))[:0], value...))
	m := Stored{Offset: place.Offset, Position: Position(r.Uint()), StoredAt: r.Int()}
	if !decodeMessage(r.Rest(), &m.Message) {
		return fmt.Errorf("%w: the shelved message at offset %d of topic %q does not match its checksum", kv.ErrDamaged, place.Offset, b.sub.Topic)
	}
	page.Messages = append(page.Messages, m)
	return nil
}

func (sub *subscription) shelved() (count int64) {
	if sub.book != nil {
		for i := range sub.book.queues {
			count += int64(sub.book.queues[i].shelved)
		}
	}
	return count
}
