package broker

import (
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
)

// maxFlows bounds the flows that have a meter of their own. The rest count only towards the broker's.
const maxFlows = store.MaxTopics + 2*store.MaxSubscriptions

// tiers say how far back counts are remembered, and how finely.
var tiers = [...]struct{ step, reach time.Duration }{
	{10 * time.Second, time.Minute}, {time.Minute, 10 * time.Minute}, {10 * time.Minute, time.Hour}, {time.Hour, 48 * time.Hour},
}

// FlowKind says what happens to the messages of a Flow.
type FlowKind uint8

// The kinds of flow.
const (
	// Stored messages have joined a queue. A delayed one does that when it is due.
	Stored FlowKind = iota
	// Delivered messages have been handed to a group, by offset or by lease, repeats included.
	Delivered
	// Returned messages have been handed back by a group that failed on them.
	Returned
)

// Flow names what is counted. A Stored flow has no group, and one with no topic is the whole broker's.
type Flow struct {
	Kind         FlowKind
	Topic, Group string
}

// Count is an amount of traffic.
type Count struct{ Messages, Bytes int64 }

func (c Count) minus(o Count) Count { return Count{c.Messages - o.Messages, c.Bytes - o.Bytes} }

// Window is the traffic of the recent past.
type Window struct {
	Count
	Span time.Duration
}

// PerSecond turns one of the window's counts into a rate.
func (w Window) PerSecond(n int64) float64 { return float64(n) / max(w.Span.Seconds(), 1) }

// traffic counts one term's messages. Sends pay nothing for it, since it reads how far each
// topic has grown, and a pull pays once however many messages it gets.
type traffic struct {
	began  time.Time
	meters [Returned + 1]sync.Map // by kind, Flow to *meter
	flows  atomic.Int64

	// mu guards the rest, and each meter's past.
	mu    sync.Mutex
	ticks [len(tiers)][]time.Time
	grown map[string]store.Growth
}

type meter struct {
	messages, bytes atomic.Int64
	// past has a sample for each tick at which the count had changed, so an idle flow is small.
	past [len(tiers)][]sample
}

type sample struct {
	atNanos int64
	Count
}

func (m *meter) count() Count {
	if m == nil {
		return Count{}
	}
	return Count{m.messages.Load(), m.bytes.Load()}
}

func (m *meter) countAt(tier int, at time.Time) Count {
	for _, s := range slices.Backward(m.past[tier]) {
		if s.atNanos <= at.UnixNano() {
			return s.Count
		}
	}
	return Count{}
}

func (m *meter) since(tier int, tick time.Time) Count {
	if m == nil {
		return Count{}
	}
	return m.count().minus(m.countAt(tier, tick))
}

// restartTraffic leaves out all that was stored before now.
func (b *Broker) restartTraffic() {
	t := &traffic{began: b.env.Clock.Now(), grown: b.store.Growth()}
	for i := range t.ticks {
		t.ticks[i] = []time.Time{t.began}
	}
	b.traffic.Store(t)
}

func (t *traffic) find(flow Flow) *meter {
	found, _ := t.meters[flow.Kind].Load(flow)
	m, _ := found.(*meter)
	return m
}

func (t *traffic) each(kinds ...FlowKind) iter.Seq2[Flow, *meter] {
	return func(yield func(Flow, *meter) bool) {
		for _, kind := range kinds {
			for key, found := range t.meters[kind].Range {
				flow, _ := key.(Flow)
				if m, _ := found.(*meter); !yield(flow, m) {
					return
				}
			}
		}
	}
}

func (t *traffic) add(flow Flow, c Count) {
	for _, flow := range [...]Flow{{Kind: flow.Kind}, flow} {
		m := t.find(flow)
		if m == nil {
			if flow.Topic != "" && t.flows.Load() >= maxFlows {
				return
			}
			if _, raced := t.meters[flow.Kind].LoadOrStore(flow, new(meter)); !raced {
				t.flows.Add(1)
			}
			if m = t.find(flow); m == nil {
				continue
			}
		}
		m.messages.Add(c.Messages)
		m.bytes.Add(c.Bytes)
	}
}

// CountMessages adds messages to a Delivered or Returned flow. It never blocks.
func (b *Broker) CountMessages(flow Flow, messages ...store.Stored) {
	if len(messages) == 0 {
		return
	}
	c := Count{Messages: int64(len(messages))}
	for i := range messages {
		c.Bytes += int64(messages[i].Size())
	}
	b.count(flow, c)
}

func (b *Broker) count(flow Flow, c Count) {
	b.traffic.Load().add(flow, c)
	b.flows.moved(flow, c.Messages)
}

// countDelivery takes a message that has failed before as returned once more.
func (b *Broker) countDelivery(w *store.Want, d *store.Delivery) {
	var delivered, returned Count
	for i := range d.Messages {
		size := int64(d.Messages[i].Size())
		delivered = Count{delivered.Messages + 1, delivered.Bytes + size}
		if d.Messages[i].Lapsed {
			returned = Count{returned.Messages + 1, returned.Bytes + size}
		}
	}
	b.metrics.pulled.Add(float64(delivered.Messages))
	for kind, c := range [...]Count{Delivered: delivered, Returned: returned} {
		if c.Messages > 0 {
			b.count(Flow{Kind: FlowKind(kind), Topic: w.Topic, Group: w.Group}, c)
		}
	}
}

// gain needs mu. It returns what a topic's meter has yet to count of its growth.
func (t *traffic) gain(topic string, now store.Growth) Count {
	before := t.grown[topic]
	if before.Life != now.Life {
		before = store.Growth{}
	}
	return Count{max(now.Messages-before.Messages, 0), now.Bytes - before.Bytes}
}

// catchUp needs mu. It brings the Stored flows of some topics, or of all, up to date.
func (t *traffic) catchUp(s *store.Store, topics ...string) {
	growth := s.Growth(topics...)
	for topic, now := range growth {
		if gain := t.gain(topic, now); gain.Messages > 0 {
			t.add(Flow{Topic: topic}, gain)
		}
		t.grown[topic] = now
	}
	if len(topics) == 0 {
		t.grown = growth
	}
}

func (b *Broker) sampleTraffic() error {
	if !b.leading() {
		return nil
	}
	t, now := b.traffic.Load(), b.env.Clock.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.catchUp(b.store)
	var due []int
	for i, tier := range tiers {
		if ticks := t.ticks[i]; now.Truncate(tier.step).After(ticks[len(ticks)-1]) {
			t.ticks[i] = append(ticks[max(len(ticks)-int(tier.reach/tier.step), 0):], now)
			due = append(due, i)
		}
	}
	for flow, m := range t.each(Stored, Delivered, Returned) {
		for _, i := range due {
			m.sample(i, t.ticks[i][0], now)
		}
		if last := len(tiers) - 1; m.count() == m.countAt(last, t.ticks[last][0]) && m.count() != (Count{}) {
			t.meters[flow.Kind].Delete(flow)
			t.flows.Add(-1)
		}
	}
	return nil
}

func (m *meter) sample(tier int, oldest, now time.Time) {
	if c := m.count(); c != m.countAt(tier, now) {
		m.past[tier] = append(m.past[tier], sample{now.UnixNano(), c})
	}
	for len(m.past[tier]) > 1 && m.past[tier][1].atNanos <= oldest.UnixNano() {
		m.past[tier] = m.past[tier][1:]
	}
}

// Counts returns what each flow has carried since this member began to lead, and when that
// was. A flow that is idle for two days is dropped, and starts again at zero.
func (b *Broker) Counts() (counts map[Flow]Count, since time.Time) {
	t := b.traffic.Load()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.catchUp(b.store)
	counts = map[Flow]Count{}
	for flow, m := range t.each(Stored, Delivered, Returned) {
		counts[flow] = m.count()
	}
	return counts, t.began
}

// Traffic returns what a flow has carried over about each span, of up to two days, or
// since this member began to lead if that is less.
func (b *Broker) Traffic(flow Flow, spans ...time.Duration) []Window {
	t, now := b.traffic.Load(), b.env.Clock.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case flow == Flow{}:
		t.catchUp(b.store)
	case flow.Kind == Stored:
		t.catchUp(b.store, flow.Topic)
	}
	m, windows := t.find(flow), make([]Window, len(spans))
	for i, span := range spans {
		tier, from := t.tickBefore(now, span)
		windows[i] = Window{m.since(tier, from), now.Sub(from)}
	}
	return windows
}

// tickBefore needs mu. It returns the tick that is nearest to being span ago.
func (t *traffic) tickBefore(now time.Time, span time.Duration) (tier int, tick time.Time) {
	for tier < len(tiers)-1 && tiers[tier].reach < span {
		tier++
	}
	miss := func(tick time.Time) time.Duration { return (now.Sub(tick) - span).Abs() }
	return tier, slices.MinFunc(t.ticks[tier], func(a, b time.Time) int { return int(miss(a) - miss(b)) })
}

// SendRates returns the messages a second that have joined each of some topics, over about the last minute.
func (b *Broker) SendRates(topics []store.TopicCount) []float64 {
	t, now := b.traffic.Load(), b.env.Clock.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	tier, from := t.tickBefore(now, time.Minute)
	rates := make([]float64, len(topics))
	for i := range topics {
		c := &topics[i]
		n := t.gain(c.Name, c.Growth).Messages + t.find(Flow{Topic: c.Name}).since(tier, from).Messages
		rates[i] = Window{Span: now.Sub(from)}.PerSecond(n)
	}
	return rates
}

// DeliveryRates gives visit the messages a second, over about the last minute, of each Delivered flow that has had any.
// visit must be quick.
func (b *Broker) DeliveryRates(visit func(flow Flow, perSecond float64)) {
	t, now := b.traffic.Load(), b.env.Clock.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	tier, from := t.tickBefore(now, time.Minute)
	for flow, m := range t.each(Delivered) {
		if n := m.since(tier, from).Messages; n > 0 {
			visit(flow, Window{Span: now.Sub(from)}.PerSecond(n))
		}
	}
}
