package broker

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
)

const (
	// MaxChecks is how often producers are asked about a transaction. A check that finds no producer does not count.
	MaxChecks = 15
	// checksPerCommit bounds the records of one step of CheckBack.
	checksPerCommit = 1024
)

// Prepare is Send for one message that is held back until Decide. A producer
// of the group is asked about it if it is undecided after checkAfter.
func (b *Broker) Prepare(send *store.Send, producers string, checkAfter time.Duration, confirmer Confirmer, ticket uint64) error {
	if len(send.Messages) != 1 {
		return fmt.Errorf("%w: a transaction has one message", ErrIllegal)
	}
	prepare := store.Prepare{Producers: producers, CheckAt: b.nowMillis() + checkAfter.Milliseconds(), Send: send}
	return b.submitAs(prepare, send, b.room.admitNew, waiter{confirmer, ticket})
}

// Transaction returns the transaction at a position, if it is undecided.
func (b *Broker) Transaction(position store.Position) (store.Transaction, bool) {
	return b.store.Transaction(position)
}

// Decide is like Send, for the end of a transaction. It may read the disk. One that
// has ended gives store.ErrNoMessage, or is confirmed without any effect.
func (b *Broker) Decide(position store.Position, verdict store.Verdict, confirmer Confirmer, ticket uint64) error {
	decide, w := store.Decide{Position: position, Verdict: verdict}, waiter{confirmer, ticket}
	if verdict == store.RolledBack {
		return b.intake.add(decide, w, maxPendingBytes)
	}
	var err error
	if decide.Send, err = b.store.Prepared(position); err != nil {
		return b.seat.Suspect(err)
	}
	return b.submitAs(decide, decide.Send, b.room.admitCopy, w)
}

// CheckBack says how producers are asked about undecided transactions.
type CheckBack struct {
	// Find returns the means to ask a producer, or nil if there is none now. Asking reports whether the question was sent.
	Find func(store.Transaction) (ask func(*store.Send) bool)
	// Interval follows a question, and Pause a check that asked nobody.
	Interval, Pause time.Duration
	// DeadTopic takes the messages whose checks have run out, with their own topic in the property TopicProperty.
	DeadTopic, TopicProperty string
}

// CheckBack deals with every transaction whose check is due. Calls must not overlap.
func (b *Broker) CheckBack(c CheckBack) error {
	for now := b.nowMillis(); b.leading(); {
		due := b.store.DueTransactions(now, checksPerCommit)
		if len(due) == 0 {
			break
		}
		var checks []store.Record
		var failure error
		for _, t := range due {
			asked, err := b.checkOne(c, t)
			if !errors.Is(err, store.ErrNoMessage) {
				failure = cmp.Or(failure, b.seat.Suspect(err))
			}
			wait := c.Pause
			if asked {
				wait = c.Interval
				b.metrics.checks.Inc()
			}
			checks = append(checks, store.Check{Position: t.Position, NextAt: now + max(wait.Milliseconds(), 1), Asked: asked})
		}
		if err := cmp.Or(b.write(checks...), failure); err != nil {
			return err
		}
	}
	return nil
}

func (b *Broker) checkOne(c CheckBack, t store.Transaction) (asked bool, err error) {
	if t.Checks >= MaxChecks {
		return false, b.abandonTransaction(c, t)
	}
	ask := c.Find(t)
	if ask == nil {
		return false, nil
	}
	send, err := b.store.Prepared(t.Position)
	return err == nil && ask(send), err
}

func (b *Broker) abandonTransaction(c CheckBack, t store.Transaction) error {
	send, err := b.store.Prepared(t.Position)
	if err != nil {
		return err
	}
	m := &send.Messages[0]
	m.Properties = slices.Clone(m.Properties).Append([]byte(c.TopicProperty), send.Topic)
	dead := &store.Send{Topic: []byte(c.DeadTopic), AnyQueue: true, Create: store.TopicSpec{Queues: 1, DeadLetters: true}, Messages: send.Messages}
	if err := b.submitAs(store.Decide{Position: t.Position, Verdict: store.Abandoned, Send: dead}, dead, b.room.admitCopy, waiter{}); err != nil {
		return err
	}
	b.metrics.abandoned.Inc()
	return nil
}

// Recall returns once a delayed message is gone for good, or else an error that may be store.ErrNotRecalled.
func (b *Broker) Recall(recall store.Recall) error {
	record, err := b.store.PlanRecall(recall)
	if err != nil {
		return b.seat.Suspect(err)
	}
	return b.write(record)
}
