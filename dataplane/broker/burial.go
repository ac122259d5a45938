package broker

import "github.com/millrace/millrace/dataplane/broker/store"

// burial is a message on its way to the dead letters: it is copied there, and then acked.
type burial struct {
	actors *actors
	store.Reading
	place store.Place
}

// bury reports whether a message has failed too often to be delivered. If its burial is refused,
// it comes back when its lease ends.
func (j *leasing) bury(m store.Leased) bool {
	retry, dead := j.Bury(&m)
	if !dead {
		return false
	}
	a := j.actors
	b := burial{a, j.actor.key, m.Place()}
	// A short lease can run out, and the message come back, before an earlier burial is over.
	if _, begun := a.burials.LoadOrStore(b, nil); !begun && (!a.store.Unacked(b.Reading, b.place) || a.Retry(retry, b, copied) != nil) {
		a.burials.Delete(b)
	}
	a.Flush()
	return true
}

// The tickets of a burial's two records.
const (
	copied = iota
	acked
)

// Confirm follows the copy with the ack. If that is lost, the dead letter is stored twice.
func (b burial) Confirm(ticket uint64, outcome *store.Outcome) {
	ack := store.Acks{{Topic: b.Topic, Group: b.Group, Places: []store.Place{b.place}}}
	if ticket == acked || outcome.Refusal != nil || b.actors.Ack(ack, b, acked) != nil {
		b.actors.burials.Delete(b)
	}
}

func (burial) Flush() {}
