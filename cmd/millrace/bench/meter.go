package bench

import (
	"sync"
	"time"

	"github.com/DataDog/sketches-go/ddsketch"
)

// Figures are for one half of a run.
type Figures struct {
	Messages int64 `json:"messages"`
	// Repeats are the second and later deliveries of a message, which count nowhere else.
	Repeats        int64   `json:"repeats,omitempty"`
	Seconds        float64 `json:"seconds"`
	PerSecond      float64 `json:"perSecond"`
	BytesPerSecond float64 `json:"bytesPerSecond"`
	// Latency is left out for messages that another run has sent.
	Latency *Latency `json:"latency,omitempty"`
}

// Latency is accurate to 1%.
type Latency struct {
	P50Ms float64 `json:"p50Ms"`
	P99Ms float64 `json:"p99Ms"`
	MaxMs float64 `json:"maxMs"`
}

// meter takes times since the run began, from any goroutine.
type meter struct {
	mu                       sync.Mutex
	messages, repeats, bytes int64
	seen                     []uint64 // a bit for each message
	last                     time.Duration
	millis                   *ddsketch.DDSketch
}

func newMeter() *meter {
	millis, _ := ddsketch.NewDefaultDDSketch(0.01) // It fails only for a bad accuracy.
	return &meter{millis: millis}
}

// count returns the number so far.
func (m *meter) count(bytes int) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.messages, m.bytes = m.messages+1, m.bytes+int64(bytes)
	return m.messages
}

// time takes each number once.
func (m *meter) time(number uint32, bytes int, from, to time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	word, bit := int(number/64), uint64(1)<<(number%64)
	m.seen = append(m.seen, make([]uint64, max(word+1-len(m.seen), 0))...)
	if m.seen[word]&bit != 0 {
		m.repeats++
		return
	}
	m.seen[word] |= bit
	m.messages, m.bytes, m.last = m.messages+1, m.bytes+int64(bytes), max(m.last, to)
	_ = m.millis.Add((to - from).Seconds() * 1000) // Any duration is within its range.
}

func (m *meter) extend(to time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.last = max(m.last, to)
}

func (m *meter) total() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.messages
}

func (m *meter) figures() *Figures {
	m.mu.Lock()
	defer m.mu.Unlock()
	f := &Figures{Messages: m.messages, Repeats: m.repeats, Seconds: m.last.Seconds()}
	if m.messages > 0 {
		f.PerSecond, f.BytesPerSecond = float64(m.messages)/f.Seconds, float64(m.bytes)/f.Seconds
	}
	if q, err := m.millis.GetValuesAtQuantiles([]float64{0.5, 0.99, 1}); err == nil { // or else it is empty
		f.Latency = &Latency{P50Ms: q[0], P99Ms: q[1], MaxMs: q[2]}
	}
	return f
}
