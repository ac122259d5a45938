package cluster

import (
	"context"
	"errors"
	"slices"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/cluster/admin"
	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

const callStops = peer.Call[peer.None, []Stop]("cluster/stops")

// Stop is a group to which an Errand can go.
type Stop struct {
	catalogue.Group
	// Problem is set while the group is out of reach.
	Problem string
	Self    bool
}

// Stops returns this member's group, and then the others that hold messages, by name. Any member may call it.
func (s *Service) Stops(ctx context.Context) ([]Stop, error) {
	return atLeader(ctx, s, callStops, (*term).stops, peer.None{}, true)
}

func (t *term) stops(context.Context, peer.None) ([]Stop, error) {
	d, self := t.view()
	stops := []Stop{{Group: self, Self: true}}
	for _, g := range slices.DeleteFunc(d.Serving(), func(g catalogue.Group) bool { return g.ID == t.id }) {
		stop := Stop{Group: g}
		if reachable, failure := t.contact(g.ID); !reachable {
			if stop.Problem = "it is out of reach"; failure != nil {
				stop.Problem += ": " + failure.Error()
			}
		}
		stops = append(stops, stop)
	}
	return stops, nil
}

// Site is a group's leader, for the length of one errand.
type Site struct {
	*broker.Broker
	// Name is the group's.
	Name string
	term *term
}

// Pin keeps a topic to some groups, or with none lifts its pin.
func (s Site) Pin(ctx context.Context, pin admin.Pin) error {
	_, err := s.term.pin(ctx, pin)
	return err
}

// Announce hands the catalogue's entry that has the key of like, if there is one, to the groups that can be reached.
func Announce[E catalogue.Entry](s Site, like E) {
	var found bool
	s.ReadCatalogue(func(c *catalogue.Catalogue) { like, found = catalogue.Find(c, like) })
	if found {
		s.term.announce(like)
	}
}

// Errand is another package's work that any member can have any group's leader do.
type Errand[Request, Reply any] struct {
	service *Service
	call    peer.Call[addressed[Request], Reply]
	answer  func(*term, context.Context, addressed[Request]) (Reply, error)
}

// addressed names the group that a request is meant for, by UUID.
type addressed[Request any] struct {
	To      string
	Request Request
}

// NewErrand has work answer to a name on port, which may be nil. Its context ends with the leader's term.
func NewErrand[Request, Reply any](s *Service, port *peer.Server, name string, work func(context.Context, Site, Request) Reply) Errand[Request, Reply] {
	e := Errand[Request, Reply]{service: s, call: peer.Call[addressed[Request], Reply](name)}
	e.answer = func(t *term, ctx context.Context, a addressed[Request]) (reply Reply, err error) { //nolint:revive // It is a method of term in all but name.
		if err := t.addressed(a.To); err != nil {
			return reply, err
		}
		name := t.opts.Group
		if self, enrolled := t.self(); enrolled {
			name = self.Name
		}
		return work(ctx, Site{Broker: t.broker, Name: name, term: t}, a.Request), nil
	}
	if port != nil {
		serve(s, port, e.call, e.answer)
	}
	return e
}

// Run returns an error only if the leader's reply did not come. Only ctx bounds the wait.
func (e Errand[Request, Reply]) Run(ctx context.Context, stop Stop, request Request) (reply Reply, err error) {
	switch a := (addressed[Request]{stop.ID, request}); {
	case stop.Self:
		return atLeader(ctx, e.service, e.call, e.answer, a, true)
	case stop.Problem != "":
		return reply, errors.New(stop.Problem)
	case e.service.opts.Peers == nil:
		return reply, peer.ErrNeedsTLS
	default:
		return e.call.Do(ctx, e.service.opts.Peers, stop.PeerAddress, a)
	}
}
