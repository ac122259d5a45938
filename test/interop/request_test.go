package interop

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/rmq"
)

func TestRequestAndReply(t *testing.T) {
	t.Parallel()
	each(t, allClients, func(t *testing.T, c rmq.Client) {
		w := newWorld(t)
		responder := w.sender(c)
		first := responder.sendEach(w.message(10))[0]
		answer := func(request rmq.Message) []byte { return slices.Concat([]byte("to "), request.Body) }
		confirmed := make(chan error, 2)
		w.subscribeWith(c, rmq.ConsumerOptions{}, func(d rmq.Delivery) bool {
			if reply := d.Message; reply.Properties["REPLY_TO_CLIENT"] != "" {
				reply.Body = answer(reply)
				_, err := responder.producer.Send(rmq.Reply, reply)
				confirmed <- err
			}
			return true
		}).await(first)

		asking := w.senderWith(c, rmq.ProducerOptions{Group: w.group + "-requesters"})
		if *useApache {
			// Apache cannot reach a requester before its heartbeat, which goes only to brokers that it has used.
			asking.send(rmq.Sync, first)
			w.eventually(func() error {
				_, err := w.tryAdmin("producerConnection", "-g", w.group+"-requesters", "-t", w.topic)
				return err
			})
		}
		requester, _ := asking.producer.(rmq.Producer)
		for _, request := range []rmq.Message{w.message(100), w.message(5000)} {
			w.ledger.record([]rmq.Message{request})
			reply, err := requester.Request(request)
			require.NoError(t, err)
			require.Equal(t, answer(request), reply.Body)
			assert.NoError(t, <-confirmed)
		}
	})
}

func TestRecall(t *testing.T) {
	t.Parallel()
	c := java5.open(t)
	w := newWorld(t)
	s := w.sender(c)
	s.sendEach(w.message(10))
	in := w.subscribe(c, rmq.ConsumerOptions{})
	timed := func(after time.Duration) (rmq.Message, string) {
		message := w.message(100)
		message.Properties = map[string]string{"TIMER_DELIVER_MS": strconv.FormatInt(time.Now().Add(after).UnixMilli(), 10)}
		return message, s.send(rmq.ByFlag, message).RecallHandle
	}
	finder, _ := s.producer.(rmq.Finder)
	recalled, handle := timed(10 * time.Second)
	require.NoError(t, finder.Recall(w.topic, handle))
	require.NoError(t, finder.Recall(w.topic, handle), "again")
	kept, handle := timed(11 * time.Second)
	in.await(kept)
	in.lacks(recalled)
	w.eventually(func() error { // Apache RocketMQ may deliver a little early.
		if finder.Recall(w.topic, handle) == nil {
			return assert.AnError
		}
		return nil
	})
	require.ErrorContains(t, finder.Recall(w.topic, handle), "CODE: 604")
}

func TestNamespaces(t *testing.T) {
	t.Parallel()
	each(t, allClients, func(t *testing.T, c rmq.Client) {
		w := newWorld(t)
		red := w.senderWith(c, rmq.ProducerOptions{Namespace: "red"}).sendEach(w.messages(queues)...)
		blue := w.senderWith(c, rmq.ProducerOptions{Namespace: "blue"}).sendEach(w.messages(queues)...)
		inRed := w.subscribeWith(c, rmq.ConsumerOptions{Namespace: "red", RetryLevel: 1}, func(d rmq.Delivery) bool { return d.Retries > 0 })
		inBlue := w.subscribe(c, rmq.ConsumerOptions{Namespace: "blue"})
		inBlue.await(blue...)
		inRed.awaitTimes(2, red...)
		inRed.lacks(blue...)
		inBlue.lacks(red...)
	})
}
