// Package load keeps a window of sends in flight on one connection. Every wire
// format goes through the same loop and supplies only its frames and replies.
package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/DataDog/sketches-go/ddsketch"
	"golang.org/x/sync/errgroup"
)

const (
	// writeBytes bounds a write, so that the server can start on a window while
	// the rest of it is being written.
	writeBytes = 256 << 10
	readBytes  = 256 << 10
	// MaxInFlight leaves room for replies to overtake each other within clockSlots.
	MaxInFlight = clockSlots / 16
	clockSlots  = 1 << 20
	// MaxSends is as many as a connection can number in nine digits.
	MaxSends     = 900_000_000
	drainTimeout = 30 * time.Second
	accuracy     = 0.01
)

// Wire is one protocol's sends and replies.
type Wire interface {
	// Frame returns the send for a slot of the ring. All have the same length, and
	// end in the body and at most a fixed trailer.
	Frame(slot int, body []byte) (frame []byte, bodyAt int)
	// Stamp turns a frame, in place, into send number seq.
	Stamp(frame []byte, seq int64, now time.Time)
	// Parse decodes the start of input and returns the bytes used, which is 0 if
	// more are needed. It may write what keeps the connection alive to conn.
	Parse(input []byte, conn io.Writer) (reply Reply, used int, err error)
}

// BatchWire is a Wire whose sends hold several messages each.
type BatchWire interface {
	Wire
	// Size is the messages in a send.
	Size() int
	// Batch takes the place of Frame.
	Batch(slot int, bodies [][]byte) (frame []byte, bodiesAt []int)
}

// Reply is the outcome of a send.
type Reply struct {
	Outcome Outcome
	Seq     int64
	// Text is the server's wording of a refusal. It aliases the input.
	Text []byte
}

// Outcome says what became of a send.
type Outcome uint8

// The outcomes. Unrelated is for input that answers no send.
const (
	Unrelated Outcome = iota
	Confirmed
	Refused
)

// Limit ends a run at whichever of its bounds comes first.
type Limit struct {
	// Sends counts messages, and is rounded up to whole batches.
	Sends    int64
	Duration time.Duration
	// Rate, if set, is the sends a second. Each then counts as written when it was due,
	// so that a stall shows in the latency of all the sends that it held up.
	Rate int64
}

// Result describes a run, from its first write to its last reply.
type Result struct {
	// Confirmed and Refused count messages.
	Confirmed, Refused int64
	FirstRefusal       string
	Elapsed            time.Duration
	// Latency holds the nanoseconds from each confirmed send's write to its reply.
	Latency *ddsketch.DDSketch
}

// Generator sends on one connection. Runs follow each other, never overlapping.
type Generator struct {
	conn     net.Conn
	wire     Wire
	ring     *ring
	inFlight int64
	epoch    time.Time
	// writtenAt is indexed by sequence number. The writer fills a slot before it
	// raises sent, and the reader loads sent before it looks.
	writtenAt      []time.Duration
	sent, answered atomic.Int64
}

// New prepares sends of bodyBytes each, which is at least MinBodyBytes.
func New(conn net.Conn, wire Wire, bodyBytes, inFlight int) *Generator {
	return &Generator{
		conn: conn, wire: wire, ring: newRing(wire, bodyBytes), inFlight: int64(inFlight),
		epoch: time.Now(), writtenAt: make([]time.Duration, clockSlots),
	}
}

// Sent reports whether body is, byte for byte, one that this generator has sent.
func (g *Generator) Sent(body []byte) bool {
	_, sent := g.Number(body)
	return sent
}

// Number is Sent that also says which message it was.
func (g *Generator) Number(body []byte) (seq int64, sent bool) {
	return g.ring.number(body, g.sent.Load())
}

// Age returns the time since a recent message was written.
func (g *Generator) Age(message int64) time.Duration {
	return time.Since(g.epoch) - g.writtenAt[message/g.ring.batch()%clockSlots]
}

// Run sends up to the limit, then waits for every reply. An error closes the connection.
func (g *Generator) Run(ctx context.Context, limit Limit) (Result, error) {
	latency, err := ddsketch.NewDefaultDDSketch(accuracy)
	if err != nil {
		return Result{}, err
	}
	start := time.Now()
	if err := g.conn.SetDeadline(start.Add(limit.Duration + drainTimeout)); err != nil {
		return Result{}, err
	}
	result := Result{Latency: latency}
	// Each side wakes the other, and neither waits to do so.
	room, written := make(chan struct{}, 1), make(chan struct{}, 1)
	group, groupCtx := errgroup.WithContext(ctx)
	closeOn := func(err error) error {
		if err != nil {
			g.conn.Close()
		}
		return err
	}
	group.Go(func() error {
		defer close(written)
		return closeOn(g.write(groupCtx, limit, start, room, written))
	})
	group.Go(func() error { return closeOn(g.read(&result, room, written)) })
	err = group.Wait()
	result.Elapsed = time.Since(start)
	result.Confirmed *= g.ring.batch()
	result.Refused *= g.ring.batch()
	return result, err
}

func (g *Generator) write(ctx context.Context, limit Limit, start time.Time, room <-chan struct{}, written chan<- struct{}) error {
	first, deadline := g.sent.Load(), start.Add(limit.Duration)
	end := min(first+(limit.Sends+g.ring.batch()-1)/g.ring.batch(), MaxSends/g.ring.batch())
	var gap time.Duration
	var ticks *ticker
	if limit.Rate > 0 {
		var err error
		gap = time.Second / time.Duration(limit.Rate)
		start = time.Now() // before the ticker's, so that each tick finds a send due
		if ticks, err = newTicker(gap); err != nil {
			return err
		}
		defer ticks.stop()
	}
	for next := first; next < end && ctx.Err() == nil; {
		now := time.Now()
		if now.After(deadline) {
			break
		}
		free := g.inFlight - (next - g.answered.Load())
		if free == 0 {
			select {
			case <-room:
			case <-ctx.Done():
			}
			continue
		}
		at := now.Sub(g.epoch)
		if gap > 0 {
			due := start.Add(time.Duration(next-first+1) * gap)
			if now.Before(due) {
				if err := ticks.wait(); err != nil {
					return err
				}
				continue
			}
			at, free = due.Sub(g.epoch), min(free, int64(now.Sub(due)/gap)+1)
		}
		frames, count := g.ring.stamp(next, min(free, end-next), now)
		for last := next + count; next < last; next, at = next+1, at+gap {
			g.writtenAt[next%clockSlots] = at
		}
		g.sent.Store(next)
		wake(written)
		if _, err := g.conn.Write(frames); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (g *Generator) read(result *Result, room chan<- struct{}, written <-chan struct{}) error {
	buffer := make([]byte, readBytes)
	kept := 0
	for {
		for g.answered.Load() == g.sent.Load() {
			if _, writing := <-written; !writing && g.answered.Load() == g.sent.Load() {
				return nil
			}
		}
		if kept == len(buffer) {
			return errors.New("a reply is larger than the read buffer")
		}
		n, err := g.conn.Read(buffer[kept:])
		if err != nil {
			return fmt.Errorf("with %d sends unanswered: %w", g.sent.Load()-g.answered.Load(), err)
		}
		rest, err := g.count(buffer[:kept+n], result)
		if err != nil {
			return err
		}
		kept = copy(buffer, rest)
		wake(room)
	}
}

// count adds the whole replies in input to result, and returns what is left.
func (g *Generator) count(input []byte, result *Result) ([]byte, error) {
	now, sent, answered := time.Since(g.epoch), g.sent.Load(), g.answered.Load()
	// Sends of one write that are answered in one read share a latency.
	var shared time.Duration
	var sharers float64
	for {
		reply, used, err := g.wire.Parse(input, g.conn)
		if err != nil {
			return nil, err
		}
		if used == 0 {
			g.answered.Store(answered)
			return input, result.Latency.AddWithCount(float64(shared), sharers)
		}
		input = input[used:]
		if reply.Outcome == Unrelated {
			continue
		}
		if answered++; answered > sent || reply.Seq < 0 || reply.Seq >= sent {
			return nil, fmt.Errorf("reply %d names send %d, but only %d were made", answered, reply.Seq, sent)
		}
		if reply.Outcome == Refused {
			if result.Refused++; result.Refused == 1 {
				result.FirstRefusal = string(reply.Text)
			}
			continue
		}
		result.Confirmed++
		if latency := now - g.writtenAt[reply.Seq%clockSlots]; latency != shared {
			if err := result.Latency.AddWithCount(float64(shared), sharers); err != nil {
				return nil, err
			}
			shared, sharers = latency, 0
		}
		sharers++
	}
}

func wake(other chan<- struct{}) {
	select {
	case other <- struct{}{}:
	default:
	}
}
