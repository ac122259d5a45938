package store

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/kv"
)

// A book is saved in parts, so that a save costs what has changed. Leases that end before
// the next save never reach Pebble. In a block, three fields are steps from the lease before.
//
//	book      upsets | sweeps | (filter | seenAt | count | next...)...
//	consumer  filter | seenAt | pulled
//	block     (slot | newHolder | holder, if so | sequence | leasedAt | freeAt | failures | shelved)...

// key ends in a 0, so that the same with a 1 follows all keys of the book.
func (b *book) key(prefix byte) []byte {
	return append(codec.Writer{prefix}.Text(b.sub.Topic).Text(b.sub.Group), 0)
}

func (b *book) consumerKey(name string) []byte { return append(b.key(keyConsumer), name...) }

func (b *book) placeKey(prefix byte, p Place) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint16(b.key(prefix), uint16(p.Queue)), uint64(p.Offset))
}

func (s *Store) touchLease(b *book, l *lease) {
	if !l.block.unsaved {
		l.block.unsaved, b.leases.unsaved = true, append(b.leases.unsaved, l.block)
		s.unsaved.refs += 8 // it takes about as much memory
	}
}

func (s *Store) touchConsumer(b *book, c *consumer) {
	if !c.unsaved {
		c.unsaved, b.unsavedConsumers = true, append(b.unsavedConsumers, c)
	}
	s.unsaved.subscriptions[b.sub] = struct{}{}
}

func (s *Store) saveBook(b *book) {
	w := b.version.encode(nil)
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
	// In order, since a block that has emptied may have a successor in the same place.
	for _, block := range b.leases.unsaved {
		if block.count > 0 {
			w = block.encode(w[:0])
			s.unsaved.set(b.placeKey(keyLease, block.first), w)
		} else if block.saved {
			s.unsaved.delete(b.placeKey(keyLease, block.first))
		}
		block.saved, block.unsaved = true, false
	}
	b.unsavedConsumers, b.leases.unsaved = nil, nil
}

func (block *leaseBlock) encode(w codec.Writer) codec.Writer {
	before := new(lease)
	for i, l := range &block.leases {
		if l == nil {
			continue
		}
		if w = w.Uint(uint64(i)).Bool(l.holder != before.holder); l.holder != before.holder {
			w = w.Text(l.holderName())
		}
		w = w.Int(int64(l.sequence - before.sequence)).Int(l.leasedAt - before.leasedAt).Int(l.freeAt - before.freeAt).Int(int64(l.failures)).Bool(l.shelved)
		before = l
	}
	return w
}

func (l *lease) holderName() string {
	if l.holder == nil {
		return ""
	}
	return l.holder.name
}

func (s *Store) removeBook(b *book) {
	for _, prefix := range []byte{keyBook, keyConsumer, keyLease, keyShelf} {
		end := b.key(prefix)
		end[len(end)-1]++
		s.unsaved.deleteRange(b.key(prefix), end)
	}
	delete(s.books, b)
	s.leaseCount -= b.leases.count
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
				s.loadLeases(b, Place{Queue: int(binary.BigEndian.Uint16(place)), Offset: Offset(binary.BigEndian.Uint64(place[2:]))}, &r)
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
	saved := decodeVersion(r)
	var lanes []*lane
	for r.More() {
		l := &lane{filter: DecodeFilter(r), seenAt: r.Int()}
		for count := r.Uint(); count > 0 && r.Err() == nil; count-- {
			l.next = append(l.next, Offset(r.Int()))
		}
		lanes = append(lanes, l)
	}
	b.setLanes(lanes)
	b.version = saved
}

func (s *Store) loadLeases(b *book, first Place, r *codec.Reader) {
	for before := new(lease); r.More(); {
		l := &lease{Place: Place{Queue: first.Queue, Offset: first.Offset + Offset(r.Uint()%leasesPerBlock)}, holder: before.holder}
		if r.Bool() {
			l.holder = b.consumers[r.Text()]
		}
		l.sequence, l.leasedAt, l.freeAt = before.sequence+Sequence(r.Int()), before.leasedAt+r.Int(), before.freeAt+r.Int()
		l.failures, l.shelved = int32(r.Int()), r.Bool()
		if s.addLease(b, l); l.holder != nil {
			l.holder.log = append(l.holder.log, l)
		} else {
			b.loose.add(l)
		}
		l.block.saved, before = true, l
	}
}
