package relay

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/dataplane/transport"
)

const (
	// These bound the unanswered requests of one link, and of all. The few small requests that
	// keep a consumer going may take an eighth more, so that no flood shuts them out.
	maxLinkBytes  = 32 << 20
	maxTotalBytes = 256 << 20
	// requestOverhead is charged for each, so that their number is bounded too.
	requestOverhead = 192
	// maxGreetingBytes bounds the greetings of all links. Past it, a new leader waits for the client's next.
	maxGreetingBytes = 64 << 20
)

// request is a copy of a frame from the client. Its frame never changes.
type request struct {
	Request
	frame []byte
	at    time.Time
	order uint64
	// sent is set while a leader has it, and tried once one has left it unanswered.
	sent, tried bool
	// muted is set if the client is not waiting for the leader's reply.
	muted bool
	// answered is closed by the reply to a repeated greeting, and nil for the rest.
	answered chan struct{}
}

func (q *request) cost() int64 { return int64(len(q.frame)) + requestOverhead }

// ledger holds a link's unanswered requests. Any goroutine may call its methods.
type ledger struct {
	relay  *Relay
	client transport.Conn
	origin *Origin

	mu        sync.Mutex
	count     uint64
	bytes     int64
	held      []*request // in order
	heldSince time.Time
	sent      map[uint64]*request // by ID
	greeting  *request
}

// admit counts q against the limits, or reports false. It must then be held, expected or forgotten.
func (g *ledger) admit(q *request) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	own, all := g.bytes+q.cost(), g.relay.requestBytes.Load()+q.cost()
	if q.Kind != Write && q.Kind != Notice && q.Kind != Poll {
		own, all = own-maxLinkBytes/8, all-maxTotalBytes/8
	}
	if own > maxLinkBytes || all > maxTotalBytes {
		return false
	}
	g.count++
	q.order = g.count
	g.charge(q.cost())
	return true
}

func (g *ledger) charge(bytes int64) {
	g.bytes += bytes
	g.relay.requestBytes.Add(bytes)
}

func (g *ledger) forget(q *request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.charge(-q.cost())
}

func (g *ledger) hold(q *request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.setHeld(append(g.held, q))
}

func (g *ledger) setHeld(held []*request) {
	if len(g.held) == 0 && len(held) > 0 {
		g.heldSince = g.relay.env.Clock.Now()
	}
	g.relay.held.Add(int64(len(held) - len(g.held)))
	g.held = held
}

func (g *ledger) takeHeld() []*request {
	g.mu.Lock()
	defer g.mu.Unlock()
	held := g.held
	g.setHeld(nil)
	return held
}

// expect notes that a leader is about to be given q.
func (g *ledger) expect(q *request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	// A client that uses an ID twice still gets both replies, unless the leader changes.
	if twin := g.sent[q.ID]; twin != nil {
		g.charge(-twin.cost())
	}
	g.sent[q.ID], q.sent = q, true
}

// expectGreeting returns the greeting to repeat, if there is one.
func (g *ledger) expectGreeting() *request {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.greeting == nil {
		return nil
	}
	q := &request{Request: g.greeting.Request, frame: g.greeting.frame, sent: true, muted: true, answered: make(chan struct{})}
	g.sent[q.ID] = q
	g.charge(q.cost())
	return q
}

// deliver passes a frame from the leader to the client, and in the same step strikes off what it answers.
func (g *ledger) deliver(frame []byte) {
	reply, ok := g.relay.opts.Protocol.Reply(frame[transport.PrefixBytes:])
	g.mu.Lock()
	defer g.mu.Unlock()
	q := g.sent[reply.ID]
	if !ok || q == nil {
		g.client.Queue(frame)
		return
	}
	if !q.muted {
		g.client.Queue(frame)
	}
	delete(g.sent, q.ID)
	g.charge(-q.cost())
	switch {
	case q.answered != nil:
		close(q.answered)
	case q.Kind == Greeting && reply.OK:
		g.setGreeting(q)
	case q.Kind == Greeting || q.Kind == Farewell:
		g.setGreeting(nil)
	}
}

func (g *ledger) setGreeting(q *request) {
	total := &g.relay.greetingBytes
	if g.greeting != nil {
		total.Add(-g.greeting.cost())
	}
	if g.greeting = nil; q != nil && total.Load()+q.cost() <= maxGreetingBytes {
		g.greeting = q
		total.Add(q.cost())
	}
}

// recall holds again, in their first order, the requests that a leader has left unanswered.
func (g *ledger) recall() {
	g.mu.Lock()
	defer g.mu.Unlock()
	held := g.held
	for _, q := range g.sent {
		if q.sent, q.tried = false, true; q.muted {
			g.charge(-q.cost())
		} else {
			held = append(held, q)
		}
	}
	clear(g.sent)
	slices.SortFunc(held, func(a, b *request) int { return cmp.Compare(a.order, b.order) })
	g.setHeld(held)
}

// refuse answers the requests that match with an error, where one is safe.
func (g *ledger) refuse(cause error, match func(*request) bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.setHeld(slices.DeleteFunc(g.held, func(q *request) bool {
		told := match(q) && g.tell(q, cause)
		if told {
			g.charge(-q.cost())
		}
		return told
	}))
	for _, q := range g.sent {
		q.muted = q.muted || match(q) && g.tell(q, cause)
	}
}

// tell sends the client an error for q, and reports false if it cannot.
func (g *ledger) tell(q *request, cause error) bool {
	var refusal []byte
	if q.Kind != Notice {
		refusal = g.relay.opts.Protocol.Refuse(*g.origin, q.frame[transport.PrefixBytes:], cause)
	}
	g.relay.metrics.refused.WithLabelValues(causeLabels[cause]).Inc()
	g.client.Queue(refusal)
	g.client.Flush()
	return refusal != nil
}

// needsLeader reports whether there is anything to tell one.
func (g *ledger) needsLeader() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.held) > 0 || g.greeting != nil
}

// awaited reports whether the client is waiting for any reply.
func (g *ledger) awaited() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, q := range g.sent {
		if !q.muted {
			return true
		}
	}
	return len(g.held) > 0
}

func (g *ledger) heldFor(now time.Time) time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.held) == 0 {
		return 0
	}
	return now.Sub(g.heldSince)
}

// close drops everything. Nothing is admitted afterwards.
func (g *ledger) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	clear(g.sent)
	g.setHeld(nil)
	g.setGreeting(nil)
	g.charge(-g.bytes)
}
