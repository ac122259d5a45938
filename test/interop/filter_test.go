package interop

import (
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/rmq"
)

func TestSQL92(t *testing.T) {
	t.Parallel()
	each(t, allClients, func(t *testing.T, c rmq.Client) {
		w := newWorld(t)
		s := w.sender(c)
		var wanted, others []rmq.Message
		for i, message := range w.messages(24) {
			message.Tag, message.Properties = []string{"a", "b", "c"}[i%3], map[string]string{"price": strconv.Itoa(i)}
			if i%2 == 0 {
				message.Properties["region"] = "it's north"
			}
			if s.sendEach(message); i%3 != 2 && 5 <= i && i <= 15 || i%2 == 0 && i > 19 {
				wanted = append(wanted, message)
			} else {
				others = append(others, message)
			}
		}
		in := w.subscribe(c, rmq.ConsumerOptions{SQL: "(TAGS in ('a', 'b') and price between 5 and 15) or (region is not null and region = 'it''s north' and price > 19)"})
		in.await(wanted...)
		w.awaitCommits(w.group)
		in.lacks(others...)
	})
}

// Only Java asks the broker about its filter.
func TestBadSQL92StopsAConsumerFromStarting(t *testing.T) {
	t.Parallel()
	each(t, javaClients, func(t *testing.T, c rmq.Client) {
		w := newWorld(t)
		w.sender(c).sendEach(w.message(10))
		w.awaitRoute(w.topic)
		_, err := c.Consumer(rmq.ConsumerOptions{NameServer: w.nameServer(), Group: w.group, Topic: w.topic, SQL: "price >"}, func(rmq.Delivery) bool { return true })
		require.ErrorContains(t, err, "CODE: 23")
	})
}

// tagged sends one message to each queue.
func (s sender) tagged(topic, tag string) []rmq.Message {
	messages := s.messages(queues)
	for i := range messages {
		messages[i].Topic, messages[i].Tag = topic, tag
	}
	return s.sendInOrder(messages)
}

// Apache RocketMQ loses or strands messages here, so the scenario is Millrace's alone.
func TestMembersWithDifferentSubscriptions(t *testing.T) {
	t.Parallel()
	each(t, allClients, func(t *testing.T, c rmq.Client) {
		w := newMillraceWorld(t, t.TempDir())
		s, other := w.sender(c), w.topic+"-other"
		a, b, elsewhere := s.tagged(w.topic, "a"), s.tagged(w.topic, "b"), s.tagged(other, "a")
		onlyA := w.subscribe(c, rmq.ConsumerOptions{Tags: "a"})
		onlyA.await(a...)
		onlyB := w.subscribeWith(c, rmq.ConsumerOptions{Tags: "b", RetryLevel: 1}, func(d rmq.Delivery) bool { return d.Retries > 0 })
		onOther := w.subscribe(c, rmq.ConsumerOptions{Topic: other})
		a, b = slices.Concat(a, s.tagged(w.topic, "a")), slices.Concat(b, s.tagged(w.topic, "b"))
		onlyA.await(a...)
		onOther.await(slices.Concat(elsewhere, s.tagged(other, "b"))...)
		onlyB.awaitTimes(2, b...)
		w.awaitCommits(w.group)
		onlyA.lacks(b...)

		// One member is away for a while, and comes back with the other's tag as well.
		onlyB.close()
		meanwhile := s.tagged(w.topic, "b")
		onlyA.await(s.tagged(w.topic, "a")...)
		onlyA.close()
		unread := s.tagged(w.topic, "a")
		both := w.subscribe(c, rmq.ConsumerOptions{Tags: "a || b"})
		both.await(slices.Concat(meanwhile, unread)...)
		both.lacks(slices.Concat(a, b)...)
	})
}
