package store

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/kv"
)

// A book is saved in parts, so that a save costs what has changed. A lease that ends
// before the next save never reaches Pebble.
//
//	book      version | (filter | seenAt | count | next...)...
//	consumer  filter | seenAt | pulled
//	lease     holder | sequence | leasedAt | freeAt | failures | shelved

// key ends in a 0, so that the same with a 1 follows all keys of the book.
func (b *book) key(prefix byte) []byte {
	return append(codec.Writer{prefix}.Text(b.sub.Topic).Text(b.sub.Group), 0)
}

func (b *book) consumerKey(name string) []byte { return append(b.key(keyConsumer), name...) }

func (b *book) placeKey(prefix byte, p Place) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint16(b.key(prefix), uint16(p.Queue)), uint64(p.Offset))
}

func (s *Store) touchLease(b *book, l *lease) {
	if !l.unsaved {
		l.unsaved, b.unsavedLeases = true, append(b.unsavedLeases, l)
		s.unsaved.refs++
	}
}

func (s *Store) touchConsumer(b *book, c *consumer) {
	if !c.unsaved {
		c.unsaved, b.unsavedConsumers = true, append(b.unsavedConsumers, c)
	}
	s.unsaved.subscriptions[b.sub] = struct{}{}
}

func (s *Store) saveBook(b *book) {
	w := codec.Writer{}.Uint(b.version)
	for _, l := range b.lanes {
		w = l.filter.Encode(w).Int(l.seenAt).Uint(uint64(len(l.next)))
		for _, next := range l.next {
			w = w.Int(int64(next))
		}
	}
	s.unsaved.set(b.key(keyBook), w)
	for _, c := range b.unsavedConsumers {
		if c.unsaved = false; b.consumers[c.name] == c {
			s.unsaved.set(b.consumerKey(c.name), c.filter.Encode(w[:0]).Int(c.seenAt).Int(int64(c.pulled)))
		}
	}
	// In order, since a lease that has ended may have a successor in the same place.
	for _, l := range b.unsavedLeases {
		switch l.unsaved = false; {
		case !l.ended:
			holder := ""
			if l.holder != nil {
				holder = l.holder.name
			}
			w = w[:0].Text(holder).Int(int64(l.sequence)).Int(l.leasedAt).Int(l.freeAt).Int(int64(l.failures)).Bool(l.shelved)
			s.unsaved.set(b.placeKey(keyLease, l.Place), w)
			l.saved = true
		case l.saved:
			s.unsaved.delete(b.placeKey(keyLease, l.Place))
		}
	}
	b.unsavedConsumers, b.unsavedLeases = nil, nil
}

func (s *Store) removeBook(b *book) {
	for _, prefix := range []byte{keyBook, keyConsumer, keyLease, keyShelf} {
		end := b.key(prefix)
		end[len(end)-1]++
		s.unsaved.deleteRange(b.key(prefix), end)
	}
	delete(s.books, b)
	s.leaseCount -= len(b.leases)
	s.consumerCount -= len(b.consumers)
}

// loadBooks follows the loading of subscriptions.
func (s *Store) loadBooks() error {
	err := kv.Scan(s.db, []byte{keyBook}, []byte{keyLease + 1}, func(key, value []byte) error {
		k, r := codec.NewReader(key[1:]), codec.NewReader(value)
		sub := s.subscriptions[k.Text()][k.Text()]
		if k.Take(1); sub == nil {
			return fmt.Errorf("checkpoint key %x: %w", key, codec.ErrMalformed)
		}
		switch b := s.openBook(sub); key[0] {
		case keyBook:
			b.load(&r)
		case keyConsumer:
			c := &consumer{name: string(k.Rest()), filter: DecodeFilter(&r), seenAt: r.Int(), pulled: Sequence(r.Int())}
			b.consumers[c.name] = c
			s.consumerCount++
		case keyLease:
			if place := k.Take(10); place != nil {
				s.loadLease(b, Place{Queue: int(binary.BigEndian.Uint16(place)), Offset: Offset(binary.BigEndian.Uint64(place[2:]))}, &r)
			}
		}
		if err := cmp.Or(k.Err(), r.Err()); err != nil {
			return fmt.Errorf("checkpoint key %x: %w", key, err)
		}
		return nil
	})
	for b := range s.books {
		for _, c := range b.consumers {
			slices.SortFunc(c.log, func(a, b *lease) int { return cmp.Compare(a.sequence, b.sequence) })
		}
	}
	return err
}

func (b *book) load(r *codec.Reader) {
	version := r.Uint()
	var lanes []*lane
	for r.More() {
		l := &lane{filter: DecodeFilter(r), seenAt: r.Int()}
		for count := r.Uint(); count > 0 && r.Err() == nil; count-- {
			l.next = append(l.next, Offset(r.Int()))
		}
		lanes = append(lanes, l)
	}
	b.setLanes(lanes)
	b.version = version
}

func (s *Store) loadLease(b *book, place Place, r *codec.Reader) {
	l := &lease{
		Place: place, holder: b.consumers[r.Text()], sequence: Sequence(r.Int()), leasedAt: r.Int(), freeAt: r.Int(),
		failures: int32(r.Int()), shelved: r.Bool(), saved: true,
	}
	if s.addLease(b, l); l.holder != nil {
		l.holder.log = append(l.holder.log, l)
	} else {
		b.loose.add(l)
	}
}
