package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/cluster/admin"
	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

// callLeft takes the callee's UUID.
const callLeft = peer.Call[string, admin.Left]("cluster/left")

func (t *term) startDrain(d catalogue.Directory, self catalogue.Group) error {
	if self.State == catalogue.Removed {
		return fmt.Errorf("group %s has been removed", self.Name)
	}
	if err := t.dispensable(d); err != nil {
		return fmt.Errorf("group %s cannot drain: %w", self.Name, err)
	}
	return t.write(self.In(catalogue.Draining))
}

func (t *term) dispensable(d catalogue.Directory) error {
	if err := t.obstacle(); err != nil {
		return err
	}
	if !slices.ContainsFunc(t.others(d), func(g catalogue.Group) bool { return g.State == catalogue.Active }) {
		return errors.New("no other group that takes sends can be reached")
	}
	return nil
}

func (t *term) leave(d catalogue.Directory, self catalogue.Group, force bool) error {
	if self.State == catalogue.Active {
		return fmt.Errorf("group %s is running and takes sends; first run `millrace cluster drain %[1]s`", self.Name)
	}
	if err := t.dispensable(d); err != nil && self.State == catalogue.Draining {
		return fmt.Errorf("group %s cannot leave: %w", self.Name, err)
	}
	if force {
		return t.write(self.Tombstone(t.nowMillis()))
	}
	remains, err := t.broker.Remains()
	if err != nil {
		return err
	}
	if left := t.describe(remains); !left.Empty() {
		return fmt.Errorf("group %s is not empty yet: %s; wait, or give those up with --force", self.Name, left)
	}
	if err = t.broker.Leave(remains); err == nil {
		t.env.Log.Info("The group has left its cluster, and can be stopped")
	}
	return err
}

// obstacle says why the cluster cannot do without this group's taking sends.
func (t *term) obstacle() (obstacle error) {
	t.broker.ReadCatalogue(func(c *catalogue.Catalogue) {
		self, _ := c.Directory().Find(t.id)
		var active []string
		for _, g := range c.Directory().Serving() {
			if g.ID != t.id && g.State == catalogue.Active {
				active = append(active, g.Name)
			}
		}
		if len(active) == 0 {
			obstacle = errors.New("it is the last group of the cluster that takes sends")
			return
		}
		for _, entry := range c.After(0) {
			if topic, ok := entry.(catalogue.Topic); ok && topic.Pin.Allows(self.Name) && !slices.ContainsFunc(active, topic.Pin.Allows) {
				obstacle = fmt.Errorf("it is the only group that takes topic %s; pin that to another group first, or unpin it", topic.Name)
				return
			}
		}
	})
	return obstacle
}

func (t *term) reportLeft(_ context.Context, id string) (admin.Left, error) {
	if err := t.addressed(id); err != nil {
		return admin.Left{}, err
	}
	remains, err := t.broker.Remains()
	return t.describe(remains), err
}

func (t *term) describe(r store.Remains) admin.Left {
	left := admin.Left{Unconsumed: r.Unconsumed, Delayed: r.Timers, DeadLetters: r.DeadLetters, Undecided: r.Undecided}
	for _, h := range r.Holds[:min(len(r.Holds), admin.MaxHolds)] {
		left.Holds = append(left.Holds, admin.Hold(h))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	left.Problem = t.troubles[passingOn].text
	return left
}
