package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

const (
	// maxGroups bounds the groups of a cluster that are not removed.
	maxGroups = 64
	// pageBytes is where a reply is closed.
	pageBytes = 256 << 10
	// pollWait is how long an exchange waits for a change, and so how often idle groups speak.
	pollWait = time.Second
)

const callExchange = peer.Call[exchangeRequest, exchangeReply]("cluster/exchange")

// exchangeRequest asks for the changes to a group's catalogue.
type exchangeRequest struct {
	Cluster string
	// To is the UUID that the caller expects, and empty for a seed.
	To string
	// Offer is encoded entries for the callee to merge. The first is the caller's own, which is how a group joins.
	Offer []byte
	// OfferOnly asks for nothing in return.
	OfferOnly bool
	// After is the callee's revision that the caller has. If the caller's Sum is the callee's, it has them all.
	After catalogue.Revision
	Sum   uint64
	// Wait holds the reply for a while if there is no change.
	Wait bool
}

type exchangeReply struct {
	ID string
	// Joining is set if the callee may itself lack some of the cluster's catalogue.
	Joining bool
	// Introduced is set if all the callee's seeds have answered it.
	Introduced bool
	Entries    []byte
	// Through is the next request's After. More is set if that is not the callee's head.
	Through catalogue.Revision
	More    bool
}

func (t *term) exchange(ctx context.Context, request exchangeRequest) (reply exchangeReply, err error) {
	offer, err := t.admit(request)
	if err != nil {
		t.metrics.refused.Inc()
		return reply, err
	}
	if reply.ID = t.id; len(offer) == 0 {
		return reply, nil
	}
	if err := t.enrol(); err != nil {
		return reply, err
	}
	if err := t.broker.Merge(offer...); err != nil || request.OfferOnly {
		return reply, err
	}
	reply, changed := t.page(request)
	if request.Wait && len(reply.Entries) == 0 && t.sleep(pollWait, changed) && ctx.Err() == nil {
		request.After = reply.Through
		reply, _ = t.page(request)
	}
	return reply, nil
}

// admit returns the entries that a caller offers, and none if the caller is this group.
func (t *term) admit(request exchangeRequest) ([]catalogue.Entry, error) {
	d, self := t.view()
	if request.Cluster != t.opts.Cluster {
		return nil, fmt.Errorf("group %s is in cluster %s, and not in %s: give all groups the same --cluster", self.Name, t.opts.Cluster, request.Cluster)
	}
	if err := t.addressed(request.To); err != nil {
		return nil, err
	}
	offer, err := catalogue.Decode(request.Offer)
	if err != nil || len(offer) == 0 {
		return nil, errors.Join(errors.New("the caller has not said who it is"), err)
	}
	caller, _ := offer[0].(catalogue.Group)
	known, isKnown := d.Find(caller.ID)
	taken, resting := nameTaken(d, caller), t.nameResting(d, caller)
	switch {
	case caller.ID == t.id:
		return nil, nil
	case t.addresses.Peer == "":
		return nil, fmt.Errorf("group %s listens on every address, and needs --advertise to be in a cluster", self.Name)
	case isKnown && known.Name == caller.Name:
		// Even one that has lost its name, or been removed, must be able to learn of that.
	case taken != nil:
		return nil, taken
	case resting != nil && caller.State != catalogue.Joining:
		// One that is joining does its own waiting, with empty queues that send stale consumers to offset 0.
		return nil, resting
	case !isKnown && len(d.Present()) >= maxGroups:
		return nil, fmt.Errorf("the cluster has reached its limit of %d groups", maxGroups)
	}
	return offer, nil
}

// addressed refuses a call that is meant for a group that used to have this address.
func (t *term) addressed(id string) error {
	if id != "" && id != t.id {
		return fmt.Errorf("another group answers at its address now: %s, with UUID %s", t.opts.Group, t.id)
	}
	return nil
}

func (t *term) page(request exchangeRequest) (reply exchangeReply, changed <-chan struct{}) {
	changed = t.broker.ReadCatalogue(func(c *catalogue.Catalogue) {
		self, _ := c.Directory().Find(t.id)
		reply = exchangeReply{ID: t.id, Joining: self.State == catalogue.Joining, Introduced: t.introduced.Load(), Through: c.Head()}
		if request.Sum == c.Sum() {
			return
		}
		if request.After > c.Head() {
			request.After = 0
		}
		var entries codec.Writer
		for revision, entry := range c.After(request.After) {
			if entries = catalogue.Encode(entries, entry); len(entries) >= pageBytes {
				reply.Through, reply.More = revision, revision < c.Head()
				break
			}
		}
		reply.Entries = entries
	})
	return reply, changed
}
