package broker

import (
	"errors"
	"fmt"
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/way"
)

// Limits on one send.
const (
	// MaxBodyBytes bounds the bodies of a send together.
	MaxBodyBytes = 4 << 20
	// MaxCopyBytes bounds the pairs that a consumer hands back, which may hold an inflated body as text.
	MaxCopyBytes = 3 * MaxBodyBytes
	// MaxDelay is two years, of which one may have a leap day.
	MaxDelay = 731 * 24 * time.Hour
)

// ErrIllegal marks a send that breaks a limit, and would again.
var ErrIllegal = errors.New("the message is not allowed")

const (
	timerInterval = 25 * time.Millisecond
	// messageOverheadBytes is about what the log adds to a message.
	messageOverheadBytes = 64
)

// Send copies send for the next commit, which Flush starts. Unless it returns an
// error, confirmer is called with ticket exactly once. It never blocks.
func (b *Broker) Send(send *store.Send, confirmer Confirmer, ticket uint64) error {
	return b.submit(send, b.room.admitNew, waiter{confirmer, ticket})
}

func (b *Broker) submit(send *store.Send, admit func(topic []byte, size int64) error, w waiter) error {
	return b.submitAs(send, send, admit, w)
}

// submitAs takes a record that carries send.
func (b *Broker) submitAs(record store.Record, send *store.Send, admit func(topic []byte, size int64) error, w waiter) error {
	way.Claim()
	size, err := b.check(send)
	if err == nil {
		err = admit(send.Topic, size)
	}
	if err == nil {
		err = b.intake.add(record, w, maxPendingSendBytes)
	}
	if err != nil {
		b.metrics.countRefusal(err)
		b.flows.refused(record, err)
	}
	return err
}

// check returns about how much of the log send will take.
func (b *Broker) check(send *store.Send) (size int64, err error) {
	bodies, limit := 0, MaxBodyBytes
	for i := range send.Messages {
		m := &send.Messages[i]
		if len(m.Body) == 0 {
			return 0, fmt.Errorf("%w: its body is empty", ErrIllegal)
		}
		if m.Paired && send.Origin == store.FromConsumer {
			limit = MaxCopyBytes
		}
		bodies += len(m.Body)
		size += int64(m.Size() + messageOverheadBytes)
	}
	switch {
	case len(send.Messages) == 0:
		return 0, fmt.Errorf("%w: the batch is empty", ErrIllegal)
	case bodies > limit:
		return 0, fmt.Errorf("%w: its body has %d bytes, and the limit is %d", ErrIllegal, bodies, limit)
	case send.DueAt > 0 && send.DueAt > b.nowMillis()+MaxDelay.Milliseconds():
		return 0, fmt.Errorf("%w: it is due more than two years from now", ErrIllegal)
	}
	return size + int64(len(send.Topic)), nil
}

// Retry hands back a message that a consumer could not handle.
type Retry struct {
	Message store.Message
	// Topic takes the copy after Delay, and DeadTopic takes it at once if the message
	// had already failed MaxFailures times. Either is made if need be, with one queue.
	Topic, DeadTopic string
	Delay            time.Duration
	MaxFailures      int32
	// Origin is the topic that it was first sent to, whose own limit counts too.
	Origin string
	// Unproven is set if nothing shows that a consumer was given the message. It then counts as new.
	Unproven bool
}

// Retry is like Send, but it may use the room that is kept for consuming to go on.
func (b *Broker) Retry(r Retry, confirmer Confirmer, ticket uint64) error {
	send := store.Send{Topic: []byte(r.DeadTopic), Create: store.TopicSpec{Queues: 1, DeadLetters: true}}
	if r.Message.Failures < b.RetryLimit(r.Origin, r.MaxFailures) {
		send = store.Send{Topic: []byte(r.Topic), Create: store.TopicSpec{Queues: 1}, DueAt: b.nowMillis() + r.Delay.Milliseconds()}
	}
	r.Message.Failures++
	send.Origin, send.AnyQueue, send.Messages = store.FromConsumer, true, []store.Message{r.Message}
	if r.Unproven {
		return b.Send(&send, confirmer, ticket)
	}
	return b.submit(&send, b.room.admitCopy, waiter{confirmer, ticket})
}

// fireTimers moves the delayed messages that are due to their queues.
func (b *Broker) fireTimers() error {
	for firing := new(store.Firing); b.leading(); {
		if due, err := b.store.DueTimers(b.nowMillis(), entryBytes, firing); !due {
			return err
		}
		if err := b.room.admitCopy(nil, int64(firing.Size())); err != nil {
			return err
		}
		if err := b.write(firing); err != nil {
			return err
		}
	}
	return nil
}
