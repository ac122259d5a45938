// Package roster knows what connections do, for clients that announce nothing.
package roster

import (
	"cmp"
	"maps"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/millrace/millrace/dataplane/web/api"
)

const (
	// maxUses is for one connection. Any more are not listed.
	maxUses = 1024
	// lapse outlasts the longest pull.
	lapse = 2 * time.Minute
)

// Use is one thing that a connection does.
type Use struct {
	Producer bool
	// ID is by default the connection's address.
	ID, Group, Topic string
}

// Roster has the connections of one protocol. Any goroutine may call its methods, and a Visitor's.
type Roster struct {
	clock    clockwork.Clock
	protocol string
	visitors sync.Map // *Visitor to nothing
}

// New returns an empty roster.
func New(clock clockwork.Clock, protocol string) *Roster {
	return &Roster{clock: clock, protocol: protocol}
}

// Visitor is one connection.
type Visitor struct {
	roster  *Roster
	address netip.AddrPort

	mu   sync.Mutex
	uses map[Use]*time.Time
	left bool
}

// Visitor returns a connection that is listed from its first Note until Leave.
func (r *Roster) Visitor(address netip.AddrPort) *Visitor {
	return &Visitor{roster: r, address: address}
}

// Note keeps nothing of its argument, and allocates only for a use that is new.
func (v *Visitor) Note(use Use) {
	now := v.roster.clock.Now()
	v.mu.Lock()
	defer v.mu.Unlock()
	if at := v.uses[use]; at != nil {
		*at = now
		return
	}
	if v.left || len(v.uses) >= maxUses {
		return
	}
	if v.uses == nil {
		v.uses = map[Use]*time.Time{}
		v.roster.visitors.Store(v, nil)
	}
	v.uses[Use{use.Producer, strings.Clone(use.ID), strings.Clone(use.Group), strings.Clone(use.Topic)}] = new(now)
}

// Leave is for when the connection has closed.
func (v *Visitor) Leave() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.left = true
	v.roster.visitors.Delete(v)
}

// Clients has an element for each use. A consumer that has stopped pulling is left out.
func (r *Roster) Clients() (clients []api.Client) {
	r.visitors.Range(func(key, _ any) bool {
		v, _ := key.(*Visitor)
		address := v.address.String()
		v.mu.Lock()
		defer v.mu.Unlock()
		maps.DeleteFunc(v.uses, func(use Use, at *time.Time) bool { return !use.Producer && r.clock.Since(*at) > lapse })
		for use := range v.uses {
			c := api.Client{ID: cmp.Or(use.ID, address), Protocol: r.protocol, Role: api.RoleConsumer, Group: use.Group, Topics: []string{use.Topic}, Address: address}
			if use.Producer {
				c.Role = api.RoleProducer
			}
			clients = append(clients, c)
		}
		return true
	})
	return clients
}
