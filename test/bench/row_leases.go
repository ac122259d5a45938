package main

import "context"

var leasesRow = row{
	name: "leases", title: "Lease and ack, 1 KiB, 4 consumers",
	contenders: []contender{{peer: millrace, run: func(ctx context.Context, t *turn) (sample, error) {
		count := t.messages(1024)
		if _, err := t.fill(ctx, t.topic, count, 1024); err != nil {
			return sample{}, err
		}
		return t.timed(func() (int64, error) {
			o, err := t.runTraffic(ctx, replay(t.topic, t.topic, count, 4)...)
			return o.Received.Messages, err
		})
	}}},
}
