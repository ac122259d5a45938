package broker

import (
	"cmp"
	"errors"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/replica"
)

const (
	// MaxEdges is how many pairs of a topic and a producer are told apart, and how many of a
	// topic and a group. The rest share OtherEdges.
	MaxEdges = 10_000
	// maxEdgeNameBytes cuts the name that a producer gives itself.
	maxEdgeNameBytes = 255
	// forgetEdgeAfter is how long a delivery's ack is waited for, on an edge with no traffic.
	forgetEdgeAfter = time.Hour
)

// Edge joins a topic and a producer or a consumer group.
type Edge struct{ Topic, Client string }

// OtherEdges stands for those past MaxEdges.
var OtherEdges = Edge{"OTHERS", "OTHERS"}

// Timing is the durations of some messages.
type Timing struct {
	TotalMillis float64
	// ByMillis counts messages by their duration, rounded up.
	ByMillis map[int64]int64
}

func (t *Timing) add(took time.Duration, messages int64) {
	if t.ByMillis == nil {
		t.ByMillis = map[int64]int64{}
	}
	t.TotalMillis += float64(took) / float64(time.Millisecond) * float64(messages)
	t.ByMillis[roundedUpMillis(took)] += messages
}

func roundedUpMillis(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }

// Sending is what a producer has sent to a topic. The timing is that of the commit.
type Sending struct {
	Sent, Refused int64
	Timing
}

// Consuming is what a group has done with a topic. The timing, of the acked messages, is from
// joining their queue to the ack. Where there are many, it is estimated from a sample.
type Consuming struct {
	Delivered, Returned, Acked int64
	Timing

	sample ackSample
}

// Flows is the traffic since the last TakeFlows.
type Flows struct {
	Sending   map[Edge]*Sending
	Consuming map[Edge]*Consuming
}

// flowMeter gathers Flows, across terms. It is touched once for each pull, and once for each
// run of like records in a commit.
type flowMeter struct {
	on atomic.Bool

	mu        sync.Mutex
	sending   sendTallies
	consuming map[Edge]*Consuming
	// unacked is how many deliveries each edge has had no ack for, and so the most that a commit can have acked.
	unacked map[Edge]*credit
}

type credit struct {
	messages int64
	seenAt   time.Time
}

// entryOf makes the entry if need be. Only then are the edge's strings kept, so they may be temporary.
func entryOf[T any](entries *map[Edge]*T, edge Edge) *T {
	if entry := (*entries)[edge]; entry != nil {
		return entry
	}
	if *entries == nil {
		*entries = map[Edge]*T{}
	}
	kept := OtherEdges
	if len(*entries) < MaxEdges {
		kept = Edge{strings.Clone(edge.Topic), strings.Clone(edge.Client)}
	}
	if (*entries)[kept] == nil {
		(*entries)[kept] = new(T)
	}
	return (*entries)[kept]
}

// MeterFlows starts or stops the counting for TakeFlows.
func (h *Host) MeterFlows(on bool) { h.flows.on.Store(on) }

// TakeFlows returns the traffic since its last call. It reads the disk, and holds up no message.
func (h *Host) TakeFlows() Flows {
	m, now := h.flows, h.env.Clock.Now()
	m.mu.Lock()
	taken, sending := Flows{Consuming: m.consuming}, m.sending
	m.sending, m.consuming = sendTallies{}, nil
	maps.DeleteFunc(m.unacked, func(edge Edge, c *credit) bool {
		if taken.Consuming[edge] != nil || c.seenAt.IsZero() {
			c.seenAt = now
		}
		return c.messages == 0 || now.Sub(c.seenAt) > forgetEdgeAfter
	})
	m.mu.Unlock()
	taken.Sending = sending.byEdge()
	for _, c := range taken.Consuming {
		h.timeAcks(c, max(maxAckReads/len(taken.Consuming), 1))
	}
	return taken
}

// sendRuns lists the producers' sends in a proposal. Neighbours are mostly alike, and then cost one comparison.
type sendRuns struct {
	names []byte
	runs  []sendRun
}

// sendRun covers the records from first up to end. Its names are views of sendRuns.names, or of its earlier memory.
type sendRun struct {
	topic, producer []byte
	first, end      int
	messages        int64
}

// producedBy returns the send in a record, if that is a producer's.
func producedBy(record store.Record) *store.Send {
	send, _ := record.(*store.Send)
	if prepare, ok := record.(store.Prepare); ok {
		send = prepare.Send
	}
	if send == nil || send.Origin != store.FromProducer {
		return nil
	}
	return send
}

func (r *sendRuns) note(record store.Record, index int) {
	send := producedBy(record)
	if send == nil {
		return
	}
	if n := len(r.runs); n > 0 {
		if run := &r.runs[n-1]; run.end == index && string(run.topic) == string(send.Topic) && string(run.producer) == string(send.Producer) {
			run.end, run.messages = index+1, run.messages+int64(len(send.Messages))
			return
		}
	}
	keep := func(name []byte) []byte {
		start := len(r.names)
		r.names = append(r.names, name[:min(len(name), maxEdgeNameBytes)]...)
		return r.names[start:]
	}
	r.runs = append(r.runs, sendRun{topic: keep(send.Topic), producer: keep(send.Producer), first: index, end: index + 1, messages: int64(len(send.Messages))})
}

func (r *sendRuns) reset() { r.names, r.runs = r.names[:0], r.runs[:0] }

// sent counts the sends of a proposal, but not those that will be tried on another leader.
func (m *flowMeter) sent(sends *sendRuns, outcomes []store.Outcome, took time.Duration) {
	if len(sends.runs) == 0 || !m.on.Load() {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, run := range sends.runs {
		if refusal := outcomes[run.first].Refusal; refusal != nil && (errors.Is(refusal, replica.ErrNotLeader) || errors.Is(refusal, ErrStopping)) {
			continue
		}
		refused := run.messages
		for i := run.first; i < run.end; i++ {
			if outcomes[i].Refusal == nil {
				refused -= int64(max(outcomes[i].Count, 1))
			}
		}
		m.sending.of(run.topic, run.producer).count(run.messages, refused, took)
	}
}

// refused counts a record that never reached a proposal.
func (m *flowMeter) refused(record store.Record, cause error) {
	var sends sendRuns
	sends.note(record, 0)
	m.sent(&sends, []store.Outcome{{Refusal: cause}}, 0)
}

// moved counts a Delivered or Returned flow.
func (m *flowMeter) moved(flow Flow, messages int64) {
	if flow.Kind == Stored || !m.on.Load() {
		return
	}
	edge := Edge{flow.Topic, store.GroupOf(flow.Group)}
	m.mu.Lock()
	defer m.mu.Unlock()
	if c := entryOf(&m.consuming, edge); flow.Kind == Returned {
		c.Returned += messages
	} else {
		c.Delivered += messages
		entryOf(&m.unacked, edge).messages += messages
	}
}

// acked counts no more than was delivered, since a commit may skip messages.
func (m *flowMeter) acked(runs []store.Acked, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, run := range runs {
		edge := Edge{run.Topic, store.GroupOf(run.Group)}
		owed := cmp.Or(m.unacked[edge], m.unacked[OtherEdges])
		if owed == nil || owed.messages == 0 {
			continue
		}
		messages := min(int64(run.To-run.From), owed.messages)
		owed.messages, run.From = owed.messages-messages, run.To-store.Offset(messages)
		c := entryOf(&m.consuming, edge)
		c.Acked += messages
		c.sample.add(run, now.UnixMilli())
	}
}
