package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/dataplane/cluster/admin"
	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

// callChange asks a group to change its own state, and returns its entry.
const callChange = peer.Call[changeRequest, catalogue.Group]("cluster/change")

type changeRequest struct {
	To    string
	State catalogue.State
	// Force lets a draining group leave with messages in it.
	Force bool
}

func (t *term) drain(ctx context.Context, name string) (peer.None, error) {
	return peer.None{}, t.request(ctx, name, changeRequest{State: catalogue.Draining})
}

func (t *term) undrain(ctx context.Context, name string) (peer.None, error) {
	return peer.None{}, t.request(ctx, name, changeRequest{State: catalogue.Active})
}

func (t *term) remove(ctx context.Context, removal admin.Removal) (peer.None, error) {
	return peer.None{}, t.request(ctx, removal.Group, changeRequest{State: catalogue.Removed, Force: removal.Force})
}

// find takes a name or a UUID. It returns a tombstone if that is all there is.
func (t *term) find(name string) (catalogue.Group, error) {
	d, self := t.view()
	if g, ok := d.Named(name); ok {
		return g, nil
	}
	if self.Name == name {
		return self, nil
	}
	if i := slices.IndexFunc(d, func(g catalogue.Group) bool { return g.ID == name || g.Name == name }); i >= 0 {
		return d[i], nil
	}
	var names []string
	for _, g := range d.Present() {
		names = append(names, g.Name)
	}
	return catalogue.Group{}, fmt.Errorf("cluster %s has no group %.130q; its groups are %s", t.opts.Cluster, name, strings.Join(names, ", "))
}

// request has a group change its state, and spreads the result.
func (t *term) request(ctx context.Context, name string, request changeRequest) error {
	g, err := t.find(name)
	if err != nil {
		return err
	}
	var next catalogue.Group
	switch request.To = g.ID; {
	case g.ID == t.id:
		next, err = t.change(ctx, request)
	case g.State == catalogue.Removed && request.State == catalogue.Removed:
		return nil
	case g.State == catalogue.Removed:
		return fmt.Errorf("group %s has been removed; to take it back, run `millrace cluster undrain %[1]s` against one of its own members", g.Name)
	default:
		next, err = t.changeOther(ctx, g, request)
	}
	if err == nil {
		t.announce(next)
	}
	return err
}

func (t *term) changeOther(ctx context.Context, g catalogue.Group, request changeRequest) (next catalogue.Group, err error) {
	// A refusal and a failure to reach the group look alike, so it is first asked what it cannot refuse.
	_, err = t.ask(g.PeerAddress, exchangeRequest{To: g.ID, OfferOnly: true})
	switch {
	case err == nil:
		next, err = callChange.Do(ctx, t.opts.Peers, g.PeerAddress, request)
	case request.Force && ctx.Err() == nil:
		t.env.Log.Info("Dropping a group that cannot be reached", "group", g.Name, "cause", err.Error())
		next, err = g.Tombstone(t.nowMillis()), nil
	default:
		err = fmt.Errorf("group %s cannot be reached (%w); if it is gone for good, run `millrace cluster remove %[1]s --force`", g.Name, err)
	}
	if err != nil {
		return next, err
	}
	return next, t.broker.Merge(next)
}

// change is a group's own decision.
func (t *term) change(_ context.Context, request changeRequest) (catalogue.Group, error) {
	t.editing.Lock()
	defer t.editing.Unlock()
	d, self := t.view()
	err := t.addressed(request.To)
	switch {
	case err != nil, self.State == request.State:
		return self, err
	case request.State == catalogue.Removed:
		err = t.leave(d, self, request.Force)
	case self.State == catalogue.Joining:
		err = fmt.Errorf("group %s has yet to join, and holds nothing; it can be removed as it is", self.Name)
	case request.State == catalogue.Draining:
		err = t.startDrain(d, self)
	default:
		err = t.reinstate(d, self)
	}
	self, _ = t.self()
	return self, err
}

func (t *term) reinstate(d catalogue.Directory, self catalogue.Group) error {
	if err := nameTaken(d, self); err != nil {
		return err
	}
	if self.State == catalogue.Removed {
		if err := t.nameResting(d, self); err != nil {
			return err
		}
		// The claim is a new one, so it loses to a successor that this group has yet to hear of.
		self.JoinedAt = t.nowMillis()
	}
	return t.write(self.In(catalogue.Active))
}
