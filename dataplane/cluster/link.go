package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

const (
	// outOfReach is how long a group may be silent: a poll, an election, and slack.
	outOfReach  = 5 * time.Second
	callTimeout = 3 * time.Second
	redialDelay = 250 * time.Millisecond
)

// link is what a term knows of another group. Each has a goroutine of its own, so that none slows another.
type link struct {
	// heardAt starts as the time of the link's making, so that an election here changes no route.
	heardAt time.Time
	// failure is that of the last call.
	failure error
	// introduced is set once all the group's seeds have answered it, and are in the directory here.
	introduced bool
}

// contact reports whether a group has answered lately, and why the last call to it failed, if it did.
func (t *term) contact(id string) (reachable bool, failure error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.links[id]; l != nil {
		return t.env.Clock.Since(l.heardAt) < outOfReach, l.failure
	}
	return true, nil
}

// others returns the other serving groups that can be reached.
func (t *term) others(d catalogue.Directory) (others []catalogue.Group) {
	for _, g := range d.Serving() {
		if reachable, _ := t.contact(g.ID); g.ID != t.id && reachable {
			others = append(others, g)
		}
	}
	return others
}

func (t *term) linkUp(d catalogue.Directory) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, g := range d {
		if g.ID != t.id && g.State != catalogue.Removed && t.links[g.ID] == nil {
			l := &link{heardAt: t.env.Clock.Now()}
			t.links[g.ID] = l
			t.running.Go(func() { t.follow(g.ID, l) })
		}
	}
}

// follow imports a group's changes as they happen, until it is removed.
func (t *term) follow(id string, l *link) {
	request := exchangeRequest{To: id}
	for lost := false; t.ctx.Err() == nil; {
		d, _ := t.directory()
		g, _ := d.Find(id)
		if g.State == catalogue.Removed {
			break
		}
		reply, err := t.ask(g.PeerAddress, request)
		t.mu.Lock()
		if l.failure = err; err == nil {
			l.heardAt = t.env.Clock.Now()
		}
		t.mu.Unlock()
		if reachable, _ := t.contact(id); reachable == lost && t.ctx.Err() == nil {
			if lost = !reachable; lost {
				t.env.Log.Error(err, "A group of the cluster is out of reach", "group", g.Name)
			} else {
				t.env.Log.Info("A group of the cluster is back", "group", g.Name)
			}
		}
		if err != nil || t.absorb(reply) != nil {
			t.sleep(redialDelay, nil)
			continue
		}
		t.mu.Lock()
		l.introduced = reply.Introduced && !reply.More
		t.mu.Unlock()
		request.After, request.Wait = reply.Through, true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.links, id)
}

// call makes a call that a silent group cannot hold up for long.
func call[Request, Reply any](ctx context.Context, t *term, c peer.Call[Request, Reply], address string, request Request) (reply Reply, err error) {
	if t.opts.Peers == nil {
		return reply, peer.ErrNeedsTLS
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return c.Do(ctx, t.opts.Peers, address, request)
}

// ask fills in what every exchange says, and offers entries besides the group's own.
func (t *term) ask(address string, request exchangeRequest, offer ...catalogue.Entry) (exchangeReply, error) {
	request.Cluster = t.opts.Cluster
	t.broker.ReadCatalogue(func(c *catalogue.Catalogue) {
		self, _ := c.Directory().Find(t.id)
		request.Offer, request.Sum = catalogue.Encode(catalogue.Encode(nil, self), offer...), c.Sum()
	})
	return call(t.ctx, t, callExchange, address, request)
}

func (t *term) absorb(reply exchangeReply) error {
	entries, err := catalogue.Decode(reply.Entries)
	if err == nil {
		err = t.broker.Merge(entries...)
	}
	// What is beyond a limit must not hold up the rest.
	if t.note(importing, err); err != nil && !broker.AtLimit(err) {
		return err
	}
	t.metrics.received.Add(float64(len(entries)))
	if !reply.More && !reply.Joining && reply.ID != t.id && !t.informed.Swap(true) {
		_ = t.revise() // it has noted the failure, and runs again
	}
	return nil
}

// announce hands entries to the groups that can be reached, so that an administrator's
// next look at any of them shows the change. The links would carry it there anyway.
func (t *term) announce(entries ...catalogue.Entry) {
	d, _ := t.directory()
	var calls sync.WaitGroup
	for _, g := range t.others(d) {
		calls.Go(func() { _, _ = t.ask(g.PeerAddress, exchangeRequest{To: g.ID, OfferOnly: true}, entries...) })
	}
	calls.Wait()
}
