package store

import (
	"errors"
	"slices"
)

// Leased is a message that a consumer has on lease. Its Failures include the leases that ran out.
type Leased struct {
	Stored
	Queue int
	// Lapsed is set if a timed lease on it has run out.
	Lapsed bool
}

// Place returns what an Ack names it by.
func (l *Leased) Place() Place { return Place{Queue: l.Queue, Offset: l.Offset} }

// Delivery has the messages of a Grant. The next Deliver reuses its memory.
type Delivery struct {
	// First numbers the first message, for a named consumer.
	First Sequence
	// LeasedAt is in Unix milliseconds.
	LeasedAt int64
	Messages []Leased
}

// Deliver reads what w was granted, into page's memory. It may return fewer messages, and
// with an error those before it. The others stay leased, and so come again.
func (s *Store) Deliver(w *Want, grant *Grant, page *Page, d *Delivery) error {
	*d = Delivery{First: grant.First, LeasedAt: grant.LeasedAt, Messages: d.Messages[:0]}
	page.empty()
	s.mu.RLock()
	b := s.book(w.Topic, w.Group)
	s.mu.RUnlock()
	named := w.Consumer != ""
	for rest := grant.leases; b != nil && len(rest) > 0; {
		run := rest[:countRun(rest)]
		// A resend has not been chosen by size.
		if grant.resent && len(page.buf) > w.MaxBytes {
			return nil
		} else if grant.resent {
			run = run[:1]
		}
		err := s.readLeased(b, run, page)
		for i, m := range page.Messages {
			m.Failures += run[i].failures
			d.Messages = append(d.Messages, Leased{Stored: m, Queue: run[i].Queue, Lapsed: run[i].failures > 0})
		}
		rest = rest[len(page.Messages):]
		switch {
		case err == nil:
		case !errors.Is(err, ErrExpired):
			return err
		case named:
			return nil // its numbers may have no gap
		default:
			rest = rest[1:]
		}
	}
	return nil
}

// countRun returns how many leases, from the first, are worth reading together.
func countRun(leases []granted) int {
	n := 1
	for n < len(leases) && leases[n].Queue == leases[0].Queue &&
		leases[n].Offset > leases[n-1].Offset && leases[n].Offset-leases[n-1].Offset <= refsPerBlock && leases[n].Offset-leases[0].Offset < maxExamined {
		n++
	}
	return n
}

// readLeased sets page.Messages to the first one or more of a run, and adds to page.buf.
// ErrExpired means that the first is gone.
func (s *Store) readLeased(b *book, run []granted, page *Page) (err error) {
	page.Messages = page.Messages[:0]
	first, last := run[0], run[len(run)-1]
	q, bounds, err := s.find(QueueName{Topic: b.sub.Topic, Queue: first.Queue})
	if err != nil || last.Offset >= bounds.Next {
		return ErrExpired // with its topic
	}
	if first.Offset < bounds.Min {
		return s.readShelved(b, first.Place, page)
	}
	if page.refs, err = s.readRefs(page.refs, q, first.Offset, int(last.Offset-first.Offset)+1); err == nil {
		page.chosen = page.chosen[:0]
		for _, r := range page.refs {
			if r.offset == run[len(page.chosen)].Offset {
				page.chosen = append(page.chosen, r)
			}
		}
		err = s.fetch(q, Filter{}, page)
	}
	switch {
	case !errors.Is(err, ErrExpired):
		return err
	case len(page.Messages) > 0:
		return nil
	default:
		return s.readShelved(b, first.Place, page)
	}
}

// sortedPlaces lists leases in an order that is the same everywhere.
func sortedPlaces(leases []*lease) []Place {
	places := make([]Place, len(leases))
	for i, l := range leases {
		places[i] = l.Place
	}
	slices.SortFunc(places, Place.compare)
	return places
}
