package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

// maxStandings counts the consumers that have ever been taken offline.
const maxStandings = 100_000

const (
	callStand   = peer.Call[catalogue.Standing, peer.None]("cluster/stand")
	callOffline = peer.Call[peer.None, []catalogue.Standing]("cluster/offline")
)

// Offline reports whether a consumer, or its whole group, has been taken off a topic. It never blocks.
func (s *Service) Offline(topic, group, client string) (offline bool) {
	if t := s.role.Load().term; t != nil {
		t.broker.ReadCatalogue(func(c *catalogue.Catalogue) {
			whole, _ := catalogue.Find(c, catalogue.Standing{Topic: topic, Group: group})
			own, _ := catalogue.Find(c, catalogue.Standing{Topic: topic, Group: group, Client: client})
			offline = whole.Offline || own.Offline
		})
	}
	return offline
}

// SetStanding returns once a change is durable in this group, and has been offered to the others. Any member may call it.
func (s *Service) SetStanding(ctx context.Context, standing catalogue.Standing) error {
	_, err := atLeader(ctx, s, callStand, (*term).stand, standing, true)
	return err
}

// ListOffline returns all who are offline, oldest first. Any member may call it.
func (s *Service) ListOffline(ctx context.Context) ([]catalogue.Standing, error) {
	return atLeader(ctx, s, callOffline, (*term).listOffline, peer.None{}, true)
}

func (t *term) standings() (all []catalogue.Standing) {
	t.broker.ReadCatalogue(func(c *catalogue.Catalogue) {
		for _, e := range c.After(0) {
			if standing, ok := e.(catalogue.Standing); ok {
				all = append(all, standing)
			}
		}
	})
	return all
}

func (t *term) listOffline(context.Context, peer.None) ([]catalogue.Standing, error) {
	return slices.DeleteFunc(t.standings(), func(s catalogue.Standing) bool { return !s.Offline }), nil
}

func (t *term) stand(_ context.Context, standing catalogue.Standing) (peer.None, error) {
	standing, err := t.writeStanding(standing)
	if err == nil {
		t.announce(standing)
	}
	return peer.None{}, err
}

func (t *term) writeStanding(next catalogue.Standing) (catalogue.Standing, error) {
	t.editing.Lock()
	defer t.editing.Unlock()
	if err := t.enrol(); err != nil {
		return next, err
	}
	var last catalogue.Standing
	t.broker.ReadCatalogue(func(c *catalogue.Catalogue) { last, _ = catalogue.Find(c, next) })
	if last.Version == 0 && len(t.standings()) >= maxStandings {
		return next, fmt.Errorf("the cluster has reached its limit of %d consumers that are or have been offline", maxStandings)
	}
	// By the clock as well, so that the later of two changes stands even if neither group knew of the other.
	next.Version = max(last.Version+1, uint64(t.nowMillis()))
	return next, t.broker.Merge(next)
}
