package cluster

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/cluster/catalogue"
)

// choreInterval is how often a leader looks at its own entry, and a draining one for what it can pass on.
const choreInterval = 500 * time.Millisecond

// term is one spell of leading. All that it remembers can be learned again by the next.
type term struct {
	*Service
	broker *broker.Broker
	// id is the group's UUID.
	id  string
	ctx context.Context

	cancel  context.CancelFunc
	running sync.WaitGroup

	// editing orders changes to the group's own entry.
	editing sync.Mutex
	// informed is set once the catalogue of a group that has joined is imported.
	informed atomic.Bool
	// introduced is set once every seed has answered.
	introduced atomic.Bool
	consumers  atomic.Pointer[func(group string) []string]
	replies    atomic.Pointer[ReplyTaker]

	mu    sync.Mutex
	links map[string]*link // by UUID
	// troubles say why this group cannot join or pass things on, by their source.
	troubles map[string]trouble
}

func newTerm(s *Service, b *broker.Broker) *term {
	t := &term{Service: s, broker: b, id: b.GroupID(), links: map[string]*link{}, troubles: map[string]trouble{}}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	if _, enrolled := t.self(); !enrolled && len(s.opts.Seeds) > 0 {
		// run tries again. While the broker refuses this, it refuses sends too.
		_ = b.NoteEnrolment(t.firstEntry(Addresses{}))
	}
	t.running.Go(t.run)
	return t
}

// enter reports whether the term still runs. If so, the caller ends with running.Done.
func (t *term) enter() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return false
	}
	t.running.Add(1)
	return true
}

func (t *term) end() {
	t.mu.Lock()
	t.cancel()
	t.mu.Unlock()
	t.running.Wait()
}

// sleep reports whether the term still runs after d, or when wake is closed.
func (t *term) sleep(d time.Duration, wake <-chan struct{}) bool {
	timer := t.env.Clock.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.Chan():
	case <-wake:
	case <-t.ctx.Done():
	}
	return t.ctx.Err() == nil
}

func (t *term) nowMillis() int64 { return t.env.Clock.Now().UnixMilli() }

func (t *term) directory() (d catalogue.Directory, changed <-chan struct{}) {
	changed = t.broker.ReadCatalogue(func(c *catalogue.Catalogue) { d = c.Directory() })
	return d, changed
}

func (t *term) self() (_ catalogue.Group, enrolled bool) {
	d, _ := t.directory()
	return d.Find(t.id)
}

func (t *term) run() {
	select {
	case <-t.started:
	case <-t.ctx.Done():
		return
	}
	if d, changed := t.directory(); len(d) == 0 && len(t.opts.Seeds) == 0 {
		select {
		case <-changed:
		case <-t.ctx.Done():
			return
		}
	}
	// The first call to a seed must carry the right name and addresses.
	for t.revise() != nil {
		if !t.sleep(choreInterval, nil) {
			return
		}
	}
	t.running.Go(t.callSeeds)
	t.running.Go(t.passOnWhileDraining)
	for {
		d, changed := t.directory()
		t.linkUp(d)
		if !t.sleep(choreInterval, changed) {
			return
		}
		_ = t.revise() // it has noted the failure, and runs again
	}
}
