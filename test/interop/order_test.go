package interop

import (
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/rmq"
	"github.com/millrace/millrace/test/internal/server"
)

// sendInOrder deals messages out to the queues in turn.
func (s sender) sendInOrder(messages []rmq.Message) []rmq.Message {
	for i := range messages {
		messages[i].Flag = int32(i)
		require.Equal(s.t, i%queues, s.send(rmq.ByFlag, messages[i]).Queue)
	}
	return messages
}

func TestOrderedConsumption(t *testing.T) {
	t.Parallel()
	each(t, allClients, func(t *testing.T, c rmq.Client) {
		w := newWorld(t)
		s := w.sender(c)
		sent := s.sendInOrder(w.messages(10 * queues))
		flaky, poison := name(sent[5]), sent[10]

		var mu sync.Mutex
		var done [queues][]int64
		listener := func(d rmq.Delivery) bool {
			if name(d.Message) == name(poison) || name(d.Message) == flaky && d.Retries == 0 {
				return false
			}
			mu.Lock()
			defer mu.Unlock()
			done[d.Receipt.Queue] = append(done[d.Receipt.Queue], d.Receipt.Offset)
			return true
		}
		options := rmq.ConsumerOptions{Ordered: true, MaxRetries: 1}
		first := w.subscribeWith(c, options, listener)
		first.await(sent...)
		held, err := w.dial(server.BrokerPort).Lock(w.group, "intruder", w.topic, w.awaitRoute(w.topic))
		require.NoError(t, err)
		require.Zero(t, held, "queues that a second client could lock")
		w.subscribe(c, rmq.ConsumerOptions{Topic: "%DLQ%" + w.group, Group: w.group + "-undertaker"}).await(poison)
		w.awaitCommits(w.group)
		first.close()

		later := s.sendInOrder(w.messages(2 * queues))
		second := w.subscribeWith(c, options, listener)
		second.await(later...)
		second.close()
		second.lacks(sent...)
		mu.Lock()
		defer mu.Unlock()
		for queue, offsets := range done {
			require.True(t, slices.IsSorted(offsets), "queue %d was consumed as %v", queue, offsets)
		}
		require.Len(t, slices.Concat(done[:]...), len(sent)+len(later)-1)
	})
}
