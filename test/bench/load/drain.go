package load

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"
)

// drainBytes holds several of the largest answers that any server gives.
const drainBytes = 8 << 20

// Source is one protocol's consumers of a backlog, all on one connection. It is for one Drain.
type Source interface {
	// Begin makes the first requests.
	Begin(d *Drain)
	// Take handles the start of input and returns the bytes used, which is 0 if more are needed.
	Take(input []byte, d *Drain) (used int, err error)
}

// Drain consumes a backlog, and checks that each body was sent and arrives once.
type Drain struct {
	// It stops asking at so many Messages, or after Duration unless that is 0.
	Messages int64
	Duration time.Duration
	// Number returns which send a body is, byte for byte.
	Number func(body []byte) (seq int64, sent bool)

	// out holds the requests for the next write, and awaited counts the answers still to come.
	out     []byte
	awaited int64

	received int64
	seen     []uint64
	overdue  bool
}

// Run returns once the messages have arrived and every request has its answer.
func (d *Drain) Run(ctx context.Context, conn net.Conn, source Source) (received int64, elapsed time.Duration, err error) {
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	buffer, kept := make([]byte, drainBytes), 0
	start := time.Now()
	source.Begin(d)
	for deadlineAt := int64(-1); err == nil; {
		if d.received > deadlineAt {
			// Only messages put the deadline off, so a backlog that is short of some ends the run.
			deadlineAt, err = d.received+d.Messages/100, conn.SetDeadline(time.Now().Add(drainTimeout))
		}
		if err == nil && len(d.out) > 0 {
			_, err = conn.Write(d.out)
			d.out = d.out[:0]
		}
		if err != nil || d.awaited == 0 {
			break
		}
		d.overdue = d.Duration > 0 && time.Since(start) > d.Duration
		kept, err = d.read(conn, source, buffer, kept)
	}
	if err == nil && d.wanting() {
		err = errors.New("the backlog has ended")
	}
	if err != nil {
		err = fmt.Errorf("after %d of %d messages: %w", d.received, d.Messages, err)
	}
	return d.received, time.Since(start), err
}

// read takes the whole answers that one read completes, and returns how much of buffer is left over.
func (d *Drain) read(conn net.Conn, source Source, buffer []byte, kept int) (int, error) {
	if kept == len(buffer) {
		return 0, errors.New("an answer is larger than the read buffer")
	}
	// A short read keeps the bytes in the cache, and the next requests from waiting behind many answers.
	n, err := conn.Read(buffer[kept:min(kept+readBytes, len(buffer))])
	input := buffer[:kept+n]
	for used := 1; used > 0 && err == nil; input = input[used:] {
		used, err = source.Take(input, d)
	}
	if len(input) == kept+n {
		return len(input), err
	}
	return copy(buffer, input), err
}

func (d *Drain) wanting() bool { return d.received < d.Messages && !d.overdue }

// receive passes over the short message that has created the topic.
func (d *Drain) receive(body []byte) error {
	if len(body) < MinBodyBytes {
		return nil
	}
	seq, sent := d.Number(body)
	if !sent {
		return fmt.Errorf("a body of %d bytes was never sent: %.32x", len(body), body)
	}
	word, bit := int(seq/64), uint64(1)<<(seq%64)
	if word >= len(d.seen) {
		d.seen = append(d.seen, make([]uint64, word+1)...)
	}
	if d.seen[word]&bit != 0 {
		return fmt.Errorf("send %d has arrived twice", seq)
	}
	d.seen[word] |= bit
	d.received++
	return nil
}
