package interop

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/test/internal/rmq"
)

// This test keeps both cores busy, so it runs before the parallel ones.
func TestKillMidway(t *testing.T) {
	const total, senders = 100_000, 64
	each(t, allClients, func(t *testing.T, c rmq.Client) {
		w := newMillraceWorld(t, t.TempDir())
		messages := variedMessages(w, total)
		receipts := make([]rmq.Receipt, total)
		s := w.sender(c)
		receipts[0] = s.send(rmq.Sync, messages[0])
		live := w.subscribe(c, rmq.ConsumerOptions{})
		live.await(messages[0])

		start := time.Now()
		note := func(step string) { t.Logf("%s after %.0f s", step, time.Since(start).Seconds()) }
		var taken atomic.Int64
		halfway := make(chan struct{})
		sending, ctx := errgroup.WithContext(t.Context())
		for range senders {
			sending.Go(func() (err error) {
				for i := taken.Add(1); i < total && err == nil && ctx.Err() == nil; i = taken.Add(1) {
					if i == total/2 {
						close(halfway)
					}
					receipts[i], err = insist(s, messages[i])
				}
				return err
			})
		}
		select {
		case <-halfway:
			w.restart(os.Kill)
			require.Less(t, taken.Load(), int64(total), "the sends were over before the kill")
			note("restarted")
		case <-ctx.Done():
		}
		require.NoError(t, sending.Wait())
		note("all confirmed")

		// The live consumer could have had a message that the crash then took from the disk.
		late := w.subscribe(c, rmq.ConsumerOptions{Group: w.group + "-late"})
		late.await(messages...)
		note("a new group has all")
		live.await(messages...)
		note("the live group has all")

		w.awaitCommits(w.group + "-late")
		for i, message := range messages {
			if !slices.ContainsFunc(late.of(message), func(got arrival) bool { return got.Receipt == receipts[i] }) {
				t.Fatalf("%s was confirmed as %+v, but arrived only as %+v", name(message), receipts[i], late.of(message))
			}
		}
	})
}

// insist sends a message until it is confirmed, as an application would in an outage.
func insist(s sender, message rmq.Message) (rmq.Receipt, error) {
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		receipt, err := s.try(rmq.Sync, message)
		if err == nil {
			return receipt, nil
		}
		if time.Now().After(deadline) || s.t.Context().Err() != nil {
			return receipt, fmt.Errorf("send %s: %w", name(message), err)
		}
	}
}

// variedMessages are mostly small. One in fifty is large enough for clients to
// compress, and half of those shrink.
func variedMessages(w *world, count int) []rmq.Message {
	random := rand.New(rand.NewPCG(1, 2))
	messages := make([]rmq.Message, count)
	for i := range messages {
		size := 1 + random.IntN(1<<random.IntN(12))
		if i%50 == 0 {
			size = 4096 + random.IntN(16<<10)
		}
		messages[i] = w.message(size)
		if i%100 == 0 {
			clear(messages[i].Body[size/4:])
		}
	}
	return messages
}
