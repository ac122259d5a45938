package broker

import (
	"cmp"
	"errors"
	"slices"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/cluster/catalogue"
)

// ReadCatalogue is store.Store.ReadCatalogue.
func (b *Broker) ReadCatalogue(read func(*catalogue.Catalogue)) <-chan struct{} {
	return b.store.ReadCatalogue(read)
}

// GroupID returns the broker group's UUID.
func (b *Broker) GroupID() string { return b.view.Load().Group }

// Unused reports whether the broker has no topic.
func (b *Broker) Unused() bool { return b.store.Totals().Topics == 0 }

// Enrol starts the group's catalogue, unless that has been done.
func (b *Broker) Enrol(self catalogue.Group) error { return b.write(store.Enrol{Self: self}) }

// NoteEnrolment is Enrol without the wait. It comes before every later send.
func (b *Broker) NoteEnrolment(self catalogue.Group) error { return b.note(store.Enrol{Self: self}) }

// Merge returns once the catalogue durably includes entries, and at once if it did before.
func (b *Broker) Merge(entries ...catalogue.Entry) error {
	var news store.Merge
	b.store.ReadCatalogue(func(c *catalogue.Catalogue) {
		news = slices.DeleteFunc(slices.Clone(entries), func(e catalogue.Entry) bool {
			_, changed := c.Preview(e)
			return !changed
		})
	})
	if len(news) == 0 {
		return nil
	}
	return b.write(news)
}

// Unbegun returns where those of the subscriptions that asked for the latest messages must
// begin, in the queues whose every message came after them. It reads the disk.
func (b *Broker) Unbegun(subscriptions []store.Subscribe) (map[store.QueueName]store.Offset, error) {
	starts := map[store.QueueName]store.Offset{}
	for _, s := range subscriptions {
		if s.Start != store.StartLatest {
			continue
		}
		if err := b.store.Unbegun(s.Group, s.Topic, starts); err != nil {
			return nil, b.seat.Suspect(err)
		}
	}
	return starts, nil
}

// Remains returns what would be lost with this group, after all that has been submitted.
func (b *Broker) Remains() (store.Remains, error) {
	if err := b.confirmLead(); err != nil {
		return store.Remains{}, err
	}
	remains, err := b.store.Remains(b.nowMillis() - (b.opts.Retention + b.seenInterval()).Milliseconds())
	return remains, b.seat.Suspect(err)
}

// Leave removes the group from its cluster, unless a message has come since remains were counted.
func (b *Broker) Leave(remains store.Remains) error { return b.write(store.Leave{AsOf: remains.AsOf}) }

// PassParcels offers pass all dead letters, and the delayed messages that are due from a
// time on, in Unix milliseconds. It stops at the first error.
func (b *Broker) PassParcels(dueFrom int64, pass func([]store.Parcel) error) error {
	packer, err := b.store.Pack(dueFrom)
	for err == nil {
		var parcels []store.Parcel
		if parcels, err = packer.Next(entryBytes); err != nil || len(parcels) == 0 {
			return b.seat.Suspect(err)
		}
		err = pass(parcels)
	}
	return err
}

// Discard deletes what another group has taken.
func (b *Broker) Discard(receipts []store.Receipt) error {
	records := make([]store.Record, len(receipts))
	for i, receipt := range receipts {
		records[i] = receipt
	}
	return b.write(records...)
}

// TakeParcels stores what a draining group passes on. It returns which of them are
// durable, and why the first of the others is not.
func (b *Broker) TakeParcels(parcels [][]byte) (taken []bool, refusal error) {
	taken = make([]bool, len(parcels))
	outcomes := make([]awaited, len(parcels))
	for i, contents := range parcels {
		outcomes[i] = make(awaited, 1)
		send, err := store.OpenParcel(contents)
		if err == nil {
			// Not the room that is kept for this group's own consumers.
			err = b.room.take(int64(len(contents)), 0)
		}
		if err == nil {
			err = b.intake.add(send, waiter{confirmer: outcomes[i]}, maxPendingSendBytes)
		}
		if err != nil {
			outcomes[i] <- err
		}
	}
	b.Flush()
	for i, outcome := range outcomes {
		err := <-outcome
		taken[i], refusal = err == nil, cmp.Or(refusal, err)
	}
	return taken, refusal
}

// AtLimit reports whether an error of Merge means only that some entries were beyond a limit.
func AtLimit(err error) bool {
	return errors.Is(err, store.ErrTooManyTopics) || errors.Is(err, store.ErrTooManySubscriptions) || errors.Is(err, store.ErrTooManyGroups)
}
