package rocketmq

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// Clients divide the queues of each topic among all the members that they are told of. So each is told
// only of its cohort, those that subscribe exactly as it does, and the store keeps the cohorts apart.

// census counts the members of each cohort, by group. It is guarded by the lock of groups.
type census map[string]map[store.CohortID]int

func (c census) count(m *member, change int) {
	if m == nil || m.cohort == 0 {
		return
	}
	if c[m.Group] == nil {
		c[m.Group] = map[store.CohortID]int{}
	}
	if c[m.Group][m.cohort] += change; c[m.Group][m.cohort] == 0 {
		delete(c[m.Group], m.cohort)
	}
	if len(c[m.Group]) == 0 {
		delete(c, m.Group)
	}
}

// before lists the cohorts to which one leaves the messages that both want. The largest goes
// first, so that the load follows the members through a rolling change.
func (g *groups) before(group string, cohort store.CohortID) (first []store.CohortID) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	own := g.census[group][cohort]
	for other, size := range g.census[group] {
		if size > own || size == own && other < cohort {
			first = append(first, other)
		}
	}
	return first
}

// attend puts a member of a clustering group, which has just subscribed, in its cohort.
func (s *Server) attend(m *member, subscriptions []store.Subscribe) error {
	if len(subscriptions) == 0 {
		return nil
	}
	var all codec.Writer
	for _, topic := range slices.Sorted(maps.Keys(m.filters)) {
		all = m.filters[topic].Encode(all.Text(topic))
	}
	m.cohort = store.CohortID(xxhash.Sum64(all) | 1)
	present := s.groups.cohortsBeside(m)
	attends := make([]store.Attend, len(subscriptions))
	for i, sub := range subscriptions {
		attends[i] = store.Attend{Topic: sub.Topic, Group: m.Group, Cohort: m.cohort, Filter: m.filters[sub.Topic], Start: sub.Start, Present: present}
		if sub.Topic == wire.RetryPrefix+m.Group {
			attends[i].Origin = wire.PropertyRetryTopic
		}
	}
	return s.broker.Attend(attends)
}

// cohortsBeside lists the cohorts of the other members of m's group.
func (g *groups) cohortsBeside(m *member) (present []store.CohortID) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	before := g.members[m.Group][m.Client]
	for cohort, size := range g.census[m.Group] {
		if size > 1 || before == nil || before.cohort != cohort {
			present = append(present, cohort)
		}
	}
	return present
}

// cohortOf returns 0 until the connection has sent a heartbeat for the group.
func (g *groups) cohortOf(p *peer, group string) store.CohortID {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if m := p.State.members[group]; m != nil {
		return m.cohort
	}
	return 0
}

// cohortName names a cohort to this and the other broker groups. No group's name has a "#".
func cohortName(group string, cohort store.CohortID) string {
	return group + "#" + strconv.FormatUint(uint64(cohort), 16)
}

func parseCohortName(name string) (group string, _ store.CohortID) {
	group, number, _ := strings.Cut(name, "#")
	cohort, _ := strconv.ParseUint(number, 16, 64)
	return group, store.CohortID(cohort)
}

// sharers lists the members of the cohort with a name, and those that have yet to come back and say
// what they subscribe to. For a group's own name, or cohort 0, it lists all.
func (g *groups) sharers(name string) (ids []string) {
	group, cohort := parseCohortName(name)
	g.mu.RLock()
	defer g.mu.RUnlock()
	for id, m := range g.members[group] {
		if cohort == 0 || m.peer == nil || m.cohort == cohort {
			ids = append(ids, id)
		}
	}
	return ids
}
