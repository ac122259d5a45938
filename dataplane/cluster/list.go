package cluster

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/millrace/millrace/dataplane/cluster/admin"
	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

func (t *term) list(ctx context.Context, _ peer.None) (admin.Cluster, error) {
	d, _ := t.view()
	d = slices.DeleteFunc(slices.Clone(d), func(g catalogue.Group) bool { return g.State == catalogue.Removed && g.ID != t.id })
	list := admin.Cluster{Name: t.opts.Cluster, Groups: make([]admin.Group, len(d)), Pins: t.pins()}
	var calls sync.WaitGroup
	for i, g := range d {
		calls.Go(func() { list.Groups[i] = t.inspect(ctx, d, g) })
	}
	calls.Wait()
	return list, nil
}

func (t *term) inspect(ctx context.Context, d catalogue.Directory, g catalogue.Group) admin.Group {
	row := admin.Group{Name: g.Name, ID: g.ID, State: admin.State(g.State.String()), Address: g.Address, PeerAddress: g.PeerAddress, Self: g.ID == t.id}
	var problem error
	if row.Reachable, problem = t.contact(g.ID); row.Reachable {
		problem = nil // one failed call is no news
	}
	if g.State == catalogue.Draining && row.Reachable {
		var left admin.Left
		if row.Self {
			left, problem = t.reportLeft(ctx, g.ID)
		} else {
			left, problem = call(ctx, t, callLeft, g.PeerAddress, g.ID)
		}
		if problem == nil {
			row.Left = &left
		}
	}
	switch taken := nameTaken(d, g); {
	case problem != nil:
		row.Problem = problem.Error()
	case row.Self:
		row.Problem = t.ownProblem(g.State == catalogue.Joining || len(d) == 1)
	case taken != nil:
		row.Problem = taken.Error()
	}
	return row
}

func (t *term) pins() (pins []admin.Pin) {
	t.broker.ReadCatalogue(func(c *catalogue.Catalogue) {
		for _, entry := range c.After(0) {
			if topic, ok := entry.(catalogue.Topic); ok && len(topic.Pin.Groups) > 0 {
				pins = append(pins, admin.Pin{Topic: topic.Name, Groups: topic.Pin.Groups, Queues: topic.Pin.Queues})
			}
		}
	})
	slices.SortFunc(pins, func(a, b admin.Pin) int { return cmp.Compare(a.Topic, b.Topic) })
	return pins
}
