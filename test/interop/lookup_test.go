package interop

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/rmq"
)

// finder takes a Java client.
func (w *world) finder(c rmq.Client) rmq.Finder {
	finder, ok := w.sender(c).producer.(rmq.Finder)
	require.True(w.t, ok)
	return finder
}

// expectFound waits, since Apache RocketMQ indexes after it has confirmed.
func (w *world) expectFound(finder rmq.Finder, lookup rmq.Lookup, want ...rmq.Message) (found []rmq.Delivery) {
	w.t.Helper()
	w.eventually(func() (err error) {
		if found, err = finder.Find(lookup); err == nil && len(found) < len(want) {
			err = fmt.Errorf("%+v has found %d messages", lookup, len(found))
		}
		return err
	})
	var wanted, got []string
	for _, message := range want {
		wanted = append(wanted, name(message))
	}
	for _, d := range found {
		require.NoError(w.t, w.ledger.check(d.Message))
		got = append(got, name(d.Message))
	}
	require.ElementsMatch(w.t, wanted, got, "%+v", lookup)
	return found
}

// The Go client has no lookups, so Java looks for its messages.
func finderFor(t *testing.T, c rmq.Client) rmq.Client {
	if _, isGo := c.(rmq.Go); isGo {
		return java5.open(t)
	}
	return c
}

func TestLookups(t *testing.T) {
	t.Parallel()
	each(t, allClients, func(t *testing.T, c rmq.Client) {
		w := newWorld(t)
		s, finder := w.sender(c), w.finder(finderFor(t, c))
		early, late := w.message(5000), w.message(100)
		early.Keys, late.Keys = append(early.Keys, "order-17"), append(late.Keys, "order-17", "订单")
		start := time.Now().Add(-time.Minute)
		receipt := s.send(rmq.Sync, early)
		// Apache RocketMQ's index keeps whole seconds.
		time.Sleep(1500 * time.Millisecond)
		between := time.Now()
		time.Sleep(1500 * time.Millisecond)
		s.sendEach(late, w.message(10))
		end := time.Now().Add(time.Minute)
		w.awaitRoute(w.topic)

		w.expectFound(finder, rmq.Lookup{Topic: w.topic, Key: "order-17", From: start, To: end}, early, late)
		w.expectFound(finder, rmq.Lookup{Topic: w.topic, Key: "订单", From: start, To: end}, late)
		w.expectFound(finder, rmq.Lookup{Topic: w.topic, Key: "order-17", From: start, To: between}, early)
		w.expectFound(finder, rmq.Lookup{Topic: w.topic, Key: "order-17", From: between, To: end}, late)
		w.expectFound(finder, rmq.Lookup{Topic: w.topic, Key: "order-1", From: start, To: end})
		found := w.expectFound(finder, rmq.Lookup{Topic: w.topic, OffsetID: receipt.OffsetID}, early)
		require.Equal(t, receipt.ID, found[0].Receipt.ID)
		if _, isGo := c.(rmq.Go); !isGo { // Java reads a time from the id, which Go's do not hold in the same way
			w.expectFound(finder, rmq.Lookup{Topic: w.topic, ID: receipt.ID}, early)
		}
	})
}

func TestMessageTrace(t *testing.T) {
	t.Parallel()
	each(t, allClients, func(t *testing.T, c rmq.Client) {
		w := newWorld(t)
		finder, message := w.finder(finderFor(t, c)), w.message(100)
		w.sender(c).sendEach(w.message(10))
		in := w.subscribe(c, rmq.ConsumerOptions{Trace: true})
		id := w.senderWith(c, rmq.ProducerOptions{Trace: true}).send(rmq.Sync, message).ID
		in.await(message)
		w.eventually(func() error {
			found, err := finder.Find(rmq.Lookup{Topic: "RMQ_SYS_TRACE_TOPIC", Key: id, From: time.Now().Add(-time.Hour), To: time.Now().Add(time.Hour)})
			var trace []byte
			for _, d := range found {
				trace = append(trace, d.Message.Body...)
			}
			for _, step := range []string{"Pub\x01", "SubBefore\x01", "SubAfter\x01"} {
				if err == nil && !bytes.Contains(trace, []byte(step)) {
					err = fmt.Errorf("the trace of %s has no %q: %q", id, step, trace)
				}
			}
			return err
		})
	})
}

func TestLitePullSeeksByTime(t *testing.T) {
	t.Parallel()
	each(t, javaClients, func(t *testing.T, c rmq.Client) {
		w := newWorld(t)
		s := w.sender(c)
		before := s.sendInOrder(w.messages(2 * queues))
		time.Sleep(10 * time.Millisecond)
		at := time.Now()
		after := s.sendInOrder(w.messages(2 * queues))
		in := w.subscribe(c, rmq.ConsumerOptions{LitePull: true, Assign: true, Timestamp: at})
		in.await(after...)
		w.awaitCommits(w.group)
		in.lacks(before...)
	})
}
