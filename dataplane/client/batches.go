package client

import (
	"context"
	"time"
)

// One call of a BatchHandler. The bytes give way to the last message.
const maxHandled, maxHandledBytes = 256, 32 << 10

// BatchHandler returns how many of the messages, from the first on, it has finished with.
// Those are acked, and the rest are given back untried. It may keep none of them.
type BatchHandler func(ctx context.Context, batch []Delivery) (done int)

// RunBatches is Run for work that is cheaper in bulk, such as writing to a file. A batch is what has been
// fetched already, so none waits to fill. Hooks.Handle is not called, and a panic is not recovered.
func (c *Consumer) RunBatches(ctx context.Context, handler BatchHandler) error {
	return c.run(ctx, nil, handler)
}

func (s *shift) serveBatches() {
	var leases []*lease
	var batch []Delivery
	for {
		ctx, cancel := context.WithCancelCause(s.work)
		first := s.tray.begin(s.intake, cancel)
		if first == nil {
			cancel(nil)
			return
		}
		leases, batch = s.tray.beginMore(append(leases[:0], first), cancel), batch[:0]
		for _, l := range leases {
			batch = append(batch, *l.Delivery)
		}
		began := s.cluster.Clock.Now()
		done := s.batches(ctx, batch)
		cancel(nil)
		s.tray.finish(s.cluster.Clock.Since(began)/time.Duration(len(leases)), leases...)
		for i, l := range leases {
			if i < done {
				l.outbox.ack(l)
			} else {
				l.outbox.change(l, 0)
			}
		}
	}
}
