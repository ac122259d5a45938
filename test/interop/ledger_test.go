package interop

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/rmq"
)

// A ledger knows every message that was given to a producer, confirmed or not.
type ledger struct {
	made atomic.Uint64

	mu   sync.Mutex
	sent map[string]rmq.Message
}

// name identifies a message within its world, even when a client sends it twice.
func name(message rmq.Message) string {
	if len(message.Keys) == 0 {
		return ""
	}
	return message.Keys[0]
}

// message makes a message with a new name and a random body, the same in every run.
func (w *world) message(bodyBytes int) rmq.Message {
	key := "m" + strconv.FormatUint(w.ledger.made.Add(1), 10)
	var seed [32]byte
	copy(seed[:], key)
	body := make([]byte, bodyBytes)
	_, _ = rand.NewChaCha8(seed).Read(body) // Never fails.
	return rmq.Message{Topic: w.topic, Keys: []string{key}, Body: body}
}

func (w *world) messages(count int) []rmq.Message {
	messages := make([]rmq.Message, count)
	for i := range messages {
		messages[i] = w.message(100 + i)
	}
	return messages
}

func (l *ledger) record(messages []rmq.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sent == nil {
		l.sent = map[string]rmq.Message{}
	}
	for _, message := range messages {
		l.sent[name(message)] = message
	}
}

// check returns an error unless got is a message that was sent, unchanged.
func (l *ledger) check(got rmq.Message) error {
	l.mu.Lock()
	sent, known := l.sent[name(got)]
	l.mu.Unlock()
	switch {
	case !known:
		return fmt.Errorf("received a message that nobody sent, with keys %q", got.Keys)
	case !bytes.Equal(got.Body, sent.Body):
		return fmt.Errorf("%s: sent a body of %d bytes, received a different one of %d", name(got), len(sent.Body), len(got.Body))
	case got.Tag != sent.Tag || got.Flag != sent.Flag || !slices.Equal(got.Keys, sent.Keys):
		return fmt.Errorf("sent keys %q, tag %q and flag %d, received %q, %q and %d", sent.Keys, sent.Tag, sent.Flag, got.Keys, got.Tag, got.Flag)
	}
	for key, value := range sent.Properties {
		forBroker := key == "DELAY" || strings.HasPrefix(key, "TIMER_")
		if !forBroker && got.Properties[key] != value {
			return fmt.Errorf("%s: sent property %q as %q, received %q", name(got), key, value, got.Properties[key])
		}
	}
	return nil
}

// An inbox is what one consumer has received. Any delivery that the ledger does
// not vouch for fails the test.
type inbox struct {
	*world
	subscribed string
	close      func()

	mu       sync.Mutex
	arrivals map[string][]arrival
	fault    error
}

// An arrival is a delivery whose message has been checked and dropped.
type arrival struct {
	rmq.Delivery
	at time.Time
}

func (in *inbox) add(delivery rmq.Delivery) {
	now, message := time.Now(), delivery.Message
	err := in.ledger.check(message)
	if err == nil && message.Topic != in.subscribed {
		err = fmt.Errorf("%s: subscribed to topic %s, received from %s", name(message), in.subscribed, message.Topic)
	}
	delivery.Message = rmq.Message{}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.arrivals[name(message)] = append(in.arrivals[name(message)], arrival{delivery, now})
	if in.fault == nil {
		in.fault = err
	}
}

func (in *inbox) firstFault() error {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.fault
}

// of returns the arrivals of a message so far.
func (in *inbox) of(message rmq.Message) []arrival {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.arrivals[name(message)])
}

// await waits until all the messages have arrived.
func (in *inbox) await(messages ...rmq.Message) {
	in.t.Helper()
	in.awaitIn([]*inbox{in}, messages)
}

// awaitIn waits until each message has arrived in at least one of the inboxes.
func (w *world) awaitIn(inboxes []*inbox, messages []rmq.Message) {
	w.t.Helper()
	missing := slices.Clone(messages)
	w.eventually(func() error {
		for _, in := range inboxes {
			missing = slices.DeleteFunc(missing, func(m rmq.Message) bool { return len(in.of(m)) > 0 })
			require.NoError(w.t, in.firstFault())
		}
		if len(missing) > 0 {
			return fmt.Errorf("%d of %d messages have not arrived, such as %s", len(missing), len(messages), name(missing[0]))
		}
		return nil
	})
}

// lacks fails the test if any of the messages has arrived.
func (in *inbox) lacks(messages ...rmq.Message) {
	in.t.Helper()
	for _, message := range messages {
		require.Empty(in.t, in.of(message), "%s should not have arrived", name(message))
	}
}

// awaitTimes waits until each message has arrived a number of times.
func (in *inbox) awaitTimes(times int, messages ...rmq.Message) {
	in.t.Helper()
	in.eventually(func() error {
		for _, message := range messages {
			if got := len(in.of(message)); got < times {
				return fmt.Errorf("%s has arrived %d times", name(message), got)
			}
		}
		return nil
	})
}
