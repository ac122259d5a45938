package main

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/millrace/millrace/test/bench/load"
)

// indexTimeout is for servers that index messages some time after confirming them.
const indexTimeout = time.Minute

// A sink is a turn's topic, as one protocol reaches it.
type sink interface {
	// connect creates the topic and returns a connection that is ready for sends.
	connect(context.Context) (net.Conn, load.Wire, error)
	// stored counts the messages that came over that connection, and reads back a
	// sample of their bodies.
	stored() (count int64, sample [][]byte, err error)
}

// sends is the work of keeping a window of sends in flight on one connection.
type sends struct {
	bodyBytes, inFlight int
}

// over returns a contender's run. It leaves the messages in the turn's topic.
func (w sends) over(protocol func(*turn) sink) func(context.Context, *turn) (sample, error) {
	return func(ctx context.Context, t *turn) (sample, error) {
		topic := protocol(t)
		conn, wire, err := topic.connect(ctx)
		if err != nil {
			return sample{}, err
		}
		defer conn.Close()
		generator := load.New(conn, wire, w.bodyBytes, w.inFlight)
		var result load.Result
		s, err := t.timed(func() (_ int64, err error) {
			result, err = generator.Run(ctx, load.Limit{Sends: t.messages(w.bodyBytes), Duration: t.duration})
			return result.Confirmed, err
		})
		if err != nil {
			return sample{}, fmt.Errorf("%w %s", err, refusals(result))
		}
		s.setLatency(result.Latency)
		s.Note = refusals(result)
		return s, verify(topic, generator.Sent, result)
	}
}

func refusals(result load.Result) string {
	if result.Refused == 0 {
		return ""
	}
	return fmt.Sprintf("%s sends were refused, and do not count. The first: `%.200s`", number(float64(result.Refused)), result.FirstRefusal)
}

// verify checks that the server holds the messages that it confirmed. It may have kept some that it refused.
func verify(topic sink, sent func(body []byte) bool, result load.Result) error {
	confirmed := result.Confirmed
	count, sample, err := topic.stored()
	for deadline := time.Now().Add(indexTimeout); err == nil && count < confirmed && time.Now().Before(deadline); {
		time.Sleep(200 * time.Millisecond)
		count, sample, err = topic.stored()
	}
	if err != nil {
		return fmt.Errorf("read back: %w", err)
	}
	if count < confirmed || count > confirmed+result.Refused {
		return fmt.Errorf("%d sends were confirmed, but %d are stored", confirmed, count)
	}
	for _, body := range sample {
		if !sent(body) {
			return fmt.Errorf("a stored body of %d bytes was never sent: %.32x", len(body), body)
		}
	}
	return nil
}

// spread returns positions evenly over [first, last], both ends included.
func spread(first, last int64) []int64 {
	const steps = 32
	var positions []int64
	for i := int64(0); i <= steps && first <= last; i++ {
		positions = append(positions, first+(last-first)*i/steps)
	}
	return positions
}
