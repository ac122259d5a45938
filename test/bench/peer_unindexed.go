package main

import (
	"bytes"
	"context"
	"net"

	"github.com/millrace/millrace/test/bench/load"
)

// installUnindexed is Millrace under a load whose messages have no id, which leaves the key index
// nothing to do. Its replies are shorter too, so the difference is the most that the index can cost.
func installUnindexed(dir string) (starter, error) {
	start, err := installMillrace(dir)
	return func(ctx context.Context, at site) (instance, error) {
		running, err := start(ctx, at)
		return unindexed{running}, err
	}, err
}

type unindexed struct{ instance }

func (u unindexed) connect(ctx context.Context) (net.Conn, load.Wire, error) {
	conn, wire, err := u.instance.connect(ctx)
	return conn, withoutIDs{wire}, err
}

// withoutIDs sends as many bytes, but in an ordinary property.
type withoutIDs struct{ load.Wire }

func (w withoutIDs) Frame(slot int, body []byte) (frame []byte, bodyAt int) {
	frame, bodyAt = w.Wire.Frame(slot, body)
	return bytes.Replace(frame, []byte("UNIQ_KEY"), []byte("APPL_KEY"), 1), bodyAt
}
