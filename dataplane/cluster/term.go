package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/cluster/catalogue"
)

const (
	// choreInterval is how often a leader looks at its own entry, and a draining one for what it can pass on.
	choreInterval = 500 * time.Millisecond
	// logInterval spaces out the lines about a failure whose text keeps changing.
	logInterval = 5 * time.Second
)

// The sources of trouble, besides seeds.
const (
	ownEntry  = "the group's own entry"
	passingOn = "passing on delayed messages and dead letters"
	importing = "importing the catalogue"
)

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
	// informed is set once a joining group has all that it must import.
	informed  atomic.Bool
	consumers atomic.Pointer[func(group string) []string]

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

func (t *term) directory() (d catalogue.Directory, changed <-chan struct{}) {
	changed = t.broker.ReadCatalogue(func(c *catalogue.Catalogue) { d = c.Directory() })
	return d, changed
}

func (t *term) self() (_ catalogue.Group, enrolled bool) {
	d, _ := t.directory()
	return d.Find(t.id)
}

// firstEntry leaves a group that has served alone active, so that a seed that is down cannot stop it.
func (t *term) firstEntry(addresses Addresses) catalogue.Group {
	g := catalogue.Group{
		ID: t.id, Name: t.opts.Group, State: catalogue.Active, JoinedAt: t.env.Clock.Now().UnixMilli(),
		Address: addresses.Client, PeerAddress: addresses.Peer, Retention: t.opts.Retention,
	}
	if len(t.opts.Seeds) > 0 && t.broker.Unused() {
		g.State = catalogue.Joining
	}
	return g
}

// view is the directory, or for a group that has no catalogue what that would be.
func (t *term) view() (d catalogue.Directory, self catalogue.Group) {
	if d, _ = t.directory(); len(d) == 0 {
		d = catalogue.Directory{t.firstEntry(t.addresses)}
	}
	self, _ = d.Find(t.id)
	return d, self
}

func (t *term) enrol() error {
	if _, enrolled := t.self(); enrolled {
		return nil
	}
	return t.broker.Enrol(t.firstEntry(t.addresses))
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

// revise brings the group's own entry in line with its configuration and its progress.
func (t *term) revise() (err error) {
	t.editing.Lock()
	defer t.editing.Unlock()
	var problem error
	defer func() { t.note(ownEntry, cmp.Or(err, problem)) }()
	if err := t.enrol(); err != nil {
		return err
	}
	d, self := t.view()
	next := self
	if next.Retention = t.opts.Retention; t.addresses != (Addresses{}) {
		next.Address, next.PeerAddress = t.addresses.Client, t.addresses.Peer
	} else if len(d) > 1 {
		problem = errors.New("the group is in a cluster, and beyond loopback that needs --advertise and --peer-certs")
	}
	holder, _ := d.Named(self.Name)
	switch established := holder.ID == t.id && self.State != catalogue.Joining && len(d) > 1; {
	case self.Name != t.opts.Group && established:
		// Pins and clients' queues go by the name.
		problem = fmt.Errorf("broker.name is %s, but a group keeps its name, %s, while it is in a cluster", t.opts.Group, self.Name)
	case self.Name != t.opts.Group:
		next.Name, next.JoinedAt = t.opts.Group, t.env.Clock.Now().UnixMilli()
	case holder.ID != t.id && self.State != catalogue.Removed:
		problem = nameTaken(holder)
	case self.State == catalogue.Joining && t.informed.Load():
		next.State = catalogue.Active
	}
	if next == self {
		return nil
	}
	next.Version++
	return t.write(next)
}

// write merges the group's own entry.
func (t *term) write(next catalogue.Group) error {
	last, _ := t.self()
	err := t.broker.Merge(next)
	if err == nil && next.State != last.State {
		t.env.Log.Info("The group's part in its cluster has changed", "state", next.State.String())
	}
	return err
}

func nameTaken(holder catalogue.Group) error {
	return fmt.Errorf("the cluster has another group named %s (UUID %s, at %s): give this one a name of its own with --group, or if that one is gone for good, run `millrace cluster remove %[1]s --force`",
		holder.Name, holder.ID, holder.Address)
}

// trouble is the last failure of a step that is repeated.
type trouble struct {
	text, logged string
	loggedAt     time.Time
}

// note remembers the outcome of a step, and logs a failure that is new.
func (t *term) note(source string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil || t.ctx.Err() != nil {
		delete(t.troubles, source)
		return
	}
	tr := t.troubles[source]
	if tr.text = err.Error(); tr.text != tr.logged && t.env.Clock.Since(tr.loggedAt) >= logInterval {
		tr.logged, tr.loggedAt = tr.text, t.env.Clock.Now()
		t.env.Log.Error(err, "Trouble in the cluster; trying again", "with", source)
	}
	t.troubles[source] = tr
}
