package rocketmq

import (
	"cmp"
	"maps"
	"slices"

	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/web/api"
)

// clientTables are a term's.
type clientTables struct {
	groups    *groups
	producers *producers
}

// Clients lists the producers and consumers that are connected. Only a leader has any.
func (s *Server) Clients() (clients []api.Client) {
	tables := s.tables.Load()
	if tables == nil {
		return nil
	}
	add := func(role, group string, c wire.Connection, topics []string) {
		clients = append(clients, api.Client{
			ID: cmp.Or(c.ClientID, c.Address), Protocol: "rocketmq", Role: role, Group: group, Topics: topics, Address: c.Address, Language: c.Language,
		})
	}
	for group, connections := range tables.producers.connections() {
		for _, c := range connections {
			add(api.RoleProducer, group, c, nil)
		}
	}
	announced := map[[2]string]bool{}
	for _, m := range tables.groups.connected() {
		c := describeConnection(m.Client, m.peer)
		add(api.RoleConsumer, m.Group, c, slices.Collect(maps.Keys(m.selectors)))
		announced[[2]string{m.Group, c.Address}] = true
	}
	return append(clients, slices.DeleteFunc(s.poppers.Clients(), func(c api.Client) bool { return announced[[2]string{c.Group, c.Address}] })...)
}

func (g *groups) connected() (members []*member) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	for _, byClient := range g.members {
		members = slices.AppendSeq(members, maps.Values(byClient))
	}
	return slices.DeleteFunc(members, func(m *member) bool { return m.peer == nil })
}
