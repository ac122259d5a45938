package interop

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/rmq"
)

// firstPopBackoff is the invisible time that Java asks for when a listener first fails.
const firstPopBackoff = 10 * time.Second

// popSender makes the topic, and sets the world's group to pop from it.
func (w *world) popSender(c rmq.Client) sender {
	s := w.sender(c)
	s.sendEach(w.message(10))
	w.awaitRoute(w.topic)
	w.admin("setConsumeMode", "-c", cluster, "-t", w.topic, "-g", w.group, "-m", "POP")
	return s
}

func (w *world) messagesTagged(count int, tag string) (messages []rmq.Message) {
	for range count {
		m := w.message(200)
		m.Tag = tag
		messages = append(messages, m)
	}
	return messages
}

func TestPop(t *testing.T) {
	t.Parallel()
	each(t, []client{java5}, func(t *testing.T, c rmq.Client) {
		w := newWorld(t)
		s := w.popSender(c)
		wanted, unwanted := s.sendEach(w.messagesTagged(20, "a")...), s.sendEach(w.messagesTagged(4, "b")...)
		flaky := wanted[0]
		in := w.subscribeWith(c, rmq.ConsumerOptions{Tags: "a", BrokerBalances: true}, func(d rmq.Delivery) bool {
			return d.Message.Properties["POP_CK"] != "" && (name(d.Message) != name(flaky) || d.Retries > 0)
		})
		in.await(wanted...)
		w.eventually(func() error {
			if got := len(in.of(flaky)); got < 2 {
				return fmt.Errorf("%s has arrived %d times", name(flaky), got)
			}
			return nil
		})
		arrivals := in.of(flaky)
		require.Equal(t, 1, arrivals[1].Retries)
		require.GreaterOrEqual(t, arrivals[1].at.Sub(arrivals[0].at), firstPopBackoff-timerPrecision)
		for _, m := range wanted[1:] {
			require.Len(t, in.of(m), 1, "%s was popped and acked", name(m))
		}
		in.lacks(unwanted...)
	})
}

func TestPopWithBatchAcksAcrossACrash(t *testing.T) {
	t.Parallel()
	each(t, []client{java5, java5Binary}, func(t *testing.T, c rmq.Client) {
		w := newMillraceWorld(t, t.TempDir())
		s := w.popSender(c)
		before := s.sendEach(w.messagesTagged(20, "a")...)
		in := w.subscribe(c, rmq.ConsumerOptions{BrokerBalances: true, BatchAcks: true})
		in.await(before...)
		w.awaitCommits(w.group)

		w.restart(os.Kill)
		in.await(w.sender(c).sendEach(w.messagesTagged(8, "a")...)...)
		w.awaitCommits(w.group)
		for _, m := range before {
			require.Len(t, in.of(m), 1)
		}
	})
}

func TestTheBrokerSharesOutQueuesForPulling(t *testing.T) {
	t.Parallel()
	each(t, []client{java5}, func(t *testing.T, c rmq.Client) {
		w := newWorld(t)
		sent := w.sender(c).sendEach(w.messagesTagged(12, "a")...)
		options := rmq.ConsumerOptions{BrokerBalances: true}
		w.awaitIn([]*inbox{w.subscribe(c, options), w.subscribe(c, options)}, sent)
	})
}
