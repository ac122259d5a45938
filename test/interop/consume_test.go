package interop

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/rmq"
)

func TestLongPollWakes(t *testing.T) {
	t.Parallel()
	// A pull that nothing wakes returns after 15 s, or in Go after 20 s.
	const wellBeforeExpiry = 8 * time.Second
	each(t, allCodecs, func(t *testing.T, c rmq.Client) {
		w := newWorld(t)
		s := w.sender(c)
		first := s.sendEach(w.messages(2 * queues)...)
		in := w.subscribe(c, rmq.ConsumerOptions{})
		in.await(first...)
		for _, message := range w.messages(2 * queues) {
			s.send(rmq.Sync, message)
			confirmed := time.Now()
			in.await(message)
			require.Less(t, in.of(message)[0].at.Sub(confirmed), wellBeforeExpiry)
		}
	})
}

func TestTagFilter(t *testing.T) {
	t.Parallel()
	each(t, allClients, func(t *testing.T, c rmq.Client) {
		// "BB" has the same hash as "Aa".
		filtersByTag(newWorld(t), c, "Aa || paid||sent", []string{"Aa", "paid", "sent"}, []string{"", "BB", "aa", "Aaa", "pai"})
	})
}

// Apache RocketMQ fails this with the Go client, which hashes such tags differently.
func TestNonASCIITagFilter(t *testing.T) {
	t.Parallel()
	each(t, allCodecs, func(t *testing.T, c rmq.Client) {
		filtersByTag(newMillraceWorld(t, t.TempDir()), c, "订单🚚 || é", []string{"订单🚚", "é"}, []string{"订单", "e"})
	})
}

func filtersByTag(w *world, c rmq.Client, expression string, hits, misses []string) {
	s := w.sender(c)
	tagged := func(count int, tags []string) []rmq.Message {
		messages := w.messages(count)
		for i := range messages {
			messages[i].Tag = tags[i%len(tags)]
		}
		return s.sendEach(messages...)
	}
	unwanted := tagged(40*queues, misses) // More in each queue than one pull returns.
	wanted := tagged(3*queues, hits)
	in := w.subscribe(c, rmq.ConsumerOptions{Tags: expression})
	in.await(wanted...)

	unwanted = append(unwanted, tagged(2*queues, misses)...)
	in.await(tagged(5*queues, hits)...)
	in.lacks(unwanted...)
}

func TestRebalance(t *testing.T) {
	t.Parallel()
	each(t, allClients, func(t *testing.T, c rmq.Client) {
		w := newWorld(t)
		s := w.sender(c)
		// shareOut sends rounds, none of which may lose a message, until one shows
		// every queue with one reader and every member with an equal share.
		shareOut := func(members ...*inbox) {
			w.eventually(func() error {
				round := s.sendEach(w.messages(5 * queues)...)
				w.awaitIn(members, round)
				var shares [][]int
				even := true
				for _, member := range members {
					share := queuesRead(member, round)
					shares, even = append(shares, share), even && len(share) == queues/len(members)
				}
				if all := slices.Concat(shares...); !even || len(distinct(all)) != queues {
					return fmt.Errorf("the members read queues %v", shares)
				}
				return nil
			})
		}
		s.sendEach(w.message(10))
		first := w.subscribe(c, rmq.ConsumerOptions{})
		shareOut(first)
		second := w.subscribe(c, rmq.ConsumerOptions{})
		shareOut(first, second)
		first.close()
		shareOut(second)
	})
}

func queuesRead(in *inbox, messages []rmq.Message) (read []int) {
	for _, message := range messages {
		for _, got := range in.of(message) {
			read = append(read, got.Receipt.Queue)
		}
	}
	return distinct(read)
}

func distinct(numbers []int) []int { return slices.Compact(slices.Sorted(slices.Values(numbers))) }

func TestEveryReaderGetsEverything(t *testing.T) {
	t.Parallel()
	for style, options := range map[string][]rmq.ConsumerOptions{
		"broadcast": {{Broadcast: true}, {Broadcast: true}},
		"groups":    {{Group: "billing"}, {Group: "shipping"}},
	} {
		t.Run(style, func(t *testing.T) {
			t.Parallel()
			each(t, allClients, func(t *testing.T, c rmq.Client) {
				w := newWorld(t)
				s := w.sender(c)
				before := s.sendEach(w.messages(20)...)
				var readers []*inbox
				for _, o := range options {
					o.Group = w.group + o.Group
					readers = append(readers, w.subscribe(c, o))
				}
				after := s.sendEach(w.messages(20)...)
				for _, reader := range readers {
					reader.await(slices.Concat(before, after)...)
				}
			})
		})
	}
}

func TestLitePull(t *testing.T) {
	t.Parallel()
	each(t, allClients, func(t *testing.T, c rmq.Client) {
		resumesWhereItLeft(newWorld(t), c, rmq.ConsumerOptions{LitePull: true}, func() {})
	})
}
