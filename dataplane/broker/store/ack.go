package store

import (
	"errors"

	"github.com/millrace/millrace/dataplane/codec"
)

// ErrLeaseLost refuses an Extend.
var ErrLeaseLost = errors.New("the message has been acked, or has gone to another consumer")

// Ack confirms messages that were leased for a time. One that comes late still counts,
// since the message has been handled.
type Ack struct {
	Topic, Group string
	Places       []Place
}

// Acks is the record of any number of them.
type Acks []Ack

func (Acks) kind() recordKind { return kindAck }

func (acks Acks) encode(w codec.Writer) codec.Writer {
	for _, a := range acks {
		w = appendPlaces(w.Text(a.Topic).Text(a.Group), a.Places)
	}
	return w
}

// appendPlaces writes a count, and then each queue with the step from the offset before.
func appendPlaces(w codec.Writer, places []Place) codec.Writer {
	w = w.Uint(uint64(len(places)))
	var last Offset
	for _, p := range places {
		w, last = w.Int(int64(p.Queue)).Int(int64(p.Offset-last)), p.Offset
	}
	return w
}

func decodePlaces(r *codec.Reader) []Place {
	count := r.Uint()
	places := make([]Place, 0, min(count, maxExamined))
	for last := Offset(0); count > 0 && r.Err() == nil; count-- {
		queue := int(r.Int())
		last += Offset(r.Int())
		places = append(places, Place{Queue: queue, Offset: last})
	}
	return places
}

// seeBook returns a group's book, if it has one, and marks the group as seen.
func (s *Store) seeBook(topic, group string, stamp int64) *book {
	b := s.book(topic, group)
	if b != nil {
		_, _ = s.see(b.sub.Subscribe, stamp) // only a new subscription can be refused
	}
	return b
}

func (s *Store) applyAck(a Ack, in applying) {
	b := s.seeBook(a.Topic, a.Group, in.stamp)
	if b == nil {
		return
	}
	leases := make([]*lease, 0, len(a.Places))
	for _, place := range a.Places {
		if l := b.leases.get(place); l != nil && l.holder == nil {
			leases, b.leases.latest = append(leases, l), l.block
		}
	}
	s.ack(b, leases, in)
}

func (s *Store) ack(b *book, leases []*lease, in applying) {
	if s.leaseRoom(b) <= 0 {
		in.effects.free(b)
	}
	for i, l := range leases {
		if !l.ended {
			in.effects.ack(b.sub, l.Queue, l.Offset, l.Offset+1)
			s.endLease(b, l)
		}
		if i+1 == len(leases) || leases[i+1].Queue != l.Queue {
			s.advance(b, l.Queue)
		}
	}
}

// Unacked reports whether a message has been handed out to a group, and not acked.
func (s *Store) Unacked(of Reading, place Place) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	b := s.book(of.Topic, of.Group)
	return b != nil && b.leases.get(place) != nil
}

// leaseRoom returns how many more messages a group may be given before it acks any.
func (s *Store) leaseRoom(b *book) int {
	return max(min(MaxLeases-b.leases.count, maxAllLeases-s.leaseCount), minLeases-b.leases.count)
}

// Extend sets a timed lease to end HoldMillis from now. A consumer renews its lease with it,
// or gives a message up until a back-off is over. With 0 it gives one back untried, which is no failure.
type Extend struct {
	Topic, Group string
	Place        Place
	// LeasedAt is the Delivery's, and tells this lease from later ones on the message.
	LeasedAt, HoldMillis int64
}

func (Extend) kind() recordKind { return kindExtend }

func (e Extend) encode(w codec.Writer) codec.Writer {
	return w.Text(e.Topic).Text(e.Group).Int(int64(e.Place.Queue)).Int(int64(e.Place.Offset)).Int(e.LeasedAt).Int(e.HoldMillis)
}

func decodeExtend(r *codec.Reader) Extend {
	return Extend{Topic: r.Text(), Group: r.Text(), Place: Place{Queue: int(r.Int()), Offset: Offset(r.Int())}, LeasedAt: r.Int(), HoldMillis: r.Int()}
}

func (s *Store) applyExtend(e Extend, in applying) error {
	b := s.seeBook(e.Topic, e.Group, in.stamp)
	if b == nil {
		return ErrLeaseLost
	}
	l := b.leases.get(e.Place)
	if l == nil || l.freeAt == 0 || l.leasedAt != e.LeasedAt {
		return ErrLeaseLost
	}
	b.loose.remove(l)
	was := l.freeAt
	if l.freeAt = 0; e.HoldMillis > 0 {
		l.freeAt = in.stamp + e.HoldMillis
	}
	b.loose.add(l)
	s.touchLease(b, l)
	if l.freeAt < was {
		in.effects.free(b)
	}
	return nil
}
