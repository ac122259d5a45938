package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/millrace/millrace/dataplane/cluster/catalogue"
)

// nameRest is how long a removed group's name stays out of routes. Consumers know a queue by
// that name, and let go of its offset only after a route query (30 s) and a rebalance (20 s).
// The rest is slack for a missed query, and for clocks.
const nameRest = 2 * time.Minute

// firstEntry leaves a group that has served alone active, so that a seed that is down cannot stop it.
func (t *term) firstEntry(addresses Addresses) catalogue.Group {
	g := catalogue.Group{
		ID: t.id, Name: t.opts.Group, State: catalogue.Active, JoinedAt: t.nowMillis(),
		Address: addresses.Client, QMQAddress: addresses.QMQ, PeerAddress: addresses.Peer, Retention: t.opts.Retention,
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
		next.Address, next.QMQAddress, next.PeerAddress = t.addresses.Client, t.addresses.QMQ, t.addresses.Peer
	} else if len(d) > 1 {
		problem = errors.New("the group is in a cluster, and beyond loopback that needs --advertise and --peer-certs")
	}
	taken := nameTaken(d, self)
	switch established := taken == nil && self.State != catalogue.Joining && self.State != catalogue.Removed && len(d) > 1; {
	case self.Name != t.opts.Group && established:
		// Pins and clients' queues go by the name.
		problem = fmt.Errorf("broker.name is %s, but a group keeps its name, %s, while it is in a cluster", t.opts.Group, self.Name)
	case self.Name != t.opts.Group:
		next.Name, next.JoinedAt = t.opts.Group, t.nowMillis()
	case taken != nil && self.State != catalogue.Removed:
		problem = taken
	case self.State == catalogue.Joining && (t.informed.Load() || t.founding()):
		// The directory that was read before may lack the tombstones that came with the import.
		d, _ = t.directory()
		if problem = cmp.Or(nameTaken(d, self), t.nameResting(d, self)); problem == nil {
			next.State = catalogue.Active
		}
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

// nameTaken says which other group holds g's name, if one does.
func nameTaken(d catalogue.Directory, g catalogue.Group) error {
	holder, taken := d.Named(g.Name)
	if !taken || holder.ID == g.ID {
		return nil
	}
	return fmt.Errorf("the cluster has another group named %s (UUID %s, at %s): give this one a name of its own with --group, or if that one is gone for good, run `millrace cluster remove %[1]s --force`",
		holder.Name, holder.ID, holder.Address)
}

// nameResting says why g cannot enter routes yet, if another group has just left them under its name.
func (t *term) nameResting(d catalogue.Directory, g catalogue.Group) error {
	for _, last := range d {
		free := time.UnixMilli(last.RemovedAt).Add(nameRest)
		if last.Name == g.Name && last.ID != g.ID && last.State == catalogue.Removed && t.env.Clock.Now().Before(free) {
			return fmt.Errorf("another group named %s has just been removed, and consumers may still have its offsets; the name is free at %s",
				g.Name, free.UTC().Format(time.RFC3339))
		}
	}
	return nil
}
