package interop

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/rmq"
)

// timerPrecision is how early RocketMQ may fire a timer.
const timerPrecision = time.Second

func TestRetryAndDeadLetter(t *testing.T) {
	t.Parallel()
	const (
		maxRetries = 2
		retryLevel = 1
		retryDelay = time.Second
	)
	each(t, allClients, func(t *testing.T, c rmq.Client) {
		w := newWorld(t)
		good, flaky, poison := w.message(100), w.message(100), w.message(5000)
		poison.Tag, poison.Properties = "poison", map[string]string{"order": "17"}
		w.sender(c).sendEach(good, flaky, poison)

		options := rmq.ConsumerOptions{RetryLevel: retryLevel, MaxRetries: maxRetries}
		in := w.subscribeWith(c, options, func(d rmq.Delivery) bool {
			return name(d.Message) == name(good) || name(d.Message) == name(flaky) && d.Retries > 0
		})
		dead := w.subscribe(c, rmq.ConsumerOptions{Topic: "%DLQ%" + w.group, Group: w.group + "-undertaker"})
		dead.await(poison)

		for retries, message := range []rmq.Message{good, flaky, poison} {
			w.eventually(func() error {
				if got := len(in.of(message)); got <= retries {
					return fmt.Errorf("%s has arrived %d times", name(message), got)
				}
				return nil
			})
			arrivals := in.of(message)
			require.Len(t, arrivals, retries+1)
			for i, got := range arrivals[1:] {
				previous := arrivals[i]
				require.Equal(t, i+1, got.Retries)
				require.Equal(t, previous.Receipt.ID, got.Receipt.ID)
				// When the broker refuses to take a message back, clients send a newborn copy.
				require.Equal(t, previous.BornMillis, got.BornMillis)
				require.GreaterOrEqual(t, got.at.UnixMilli()-previous.at.UnixMilli(), retryDelay.Milliseconds())
			}
		}
		dead.lacks(good, flaky)
	})
}

func TestDelays(t *testing.T) {
	t.Parallel()
	each(t, allClients, func(t *testing.T, c rmq.Client) {
		delaysAreKept(newWorld(t), c, func() {})
	})
}

func TestDelaysSurviveRestart(t *testing.T) {
	t.Parallel()
	acrossRestarts(t, delaysAreKept)
}

// delaysAreKept checks that each kind of delayed message arrives, and not before
// its time, whatever happens after it was sent.
func delaysAreKept(w *world, c rmq.Client, meanwhile func()) {
	s := w.sender(c)
	s.sendEach(w.message(10))
	delayed := func(property, value string) rmq.Message {
		message := w.message(100)
		message.Properties = map[string]string{property: value}
		return s.sendEach(message)[0]
	}
	start := time.Now()
	inMillis := func(d time.Duration) string { return strconv.FormatInt(start.Add(d).UnixMilli(), 10) }
	byDelay := map[time.Duration]rmq.Message{
		-time.Hour:       delayed("TIMER_DELIVER_MS", inMillis(-time.Hour)),
		time.Second:      delayed("DELAY", "1"),
		10 * time.Second: delayed("DELAY", "3"),
		11 * time.Second: delayed("TIMER_DELAY_SEC", "11"),
		12 * time.Second: delayed("TIMER_DELAY_MS", "12000"),
		13 * time.Second: delayed("TIMER_DELIVER_MS", inMillis(13*time.Second)),
	}
	muchLater := []rmq.Message{delayed("DELAY", "18"), delayed("TIMER_DELAY_SEC", "86400")}

	meanwhile()
	in := w.subscribe(c, rmq.ConsumerOptions{})
	for delay, message := range byDelay {
		in.await(message)
		require.GreaterOrEqual(w.t, in.of(message)[0].at.Sub(start), delay-timerPrecision, "%v", message.Properties)
	}
	in.lacks(muchLater...)
}
