package rocketmq

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/buger/jsonparser"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// clientTimeout is how long a consumer has to answer a tool's question.
const clientTimeout = 10 * time.Second

// agent is what a connection's requests say of the client library.
type agent struct {
	language remoting.Language
	version  int32
}

func describeConnection(clientID string, p *peer) wire.Connection {
	c := wire.Connection{ClientID: clientID, Address: p.RemoteAddr().String(), Language: "OTHER"}
	if a := p.State.agent.Load(); a != nil {
		c.Language, c.Version = a.language.String(), a.version
	}
	return c
}

// connections lists the producers of each group.
func (ps *producers) connections() map[string][]wire.Connection {
	ps.mu.RLock()
	defer ps.mu.RUnlock()
	all := map[string][]wire.Connection{}
	for group, peers := range ps.byGroup {
		for p := range peers {
			all[group] = append(all[group], describeConnection(p.State.presence.clientID, p))
		}
	}
	return all
}

func (s *Server) producerConnections(c *adminCall) ([]byte, error) {
	group := c.String("producerGroup")
	if err := c.check(c.who.AdministerGroup(group)); err != nil {
		return nil, err
	}
	clients := s.producers.connections()[group]
	if len(clients) == 0 {
		return nil, remoting.Errorf(remoting.SystemError, "group %.130q has no producer online", group)
	}
	return wire.Encode(wire.Connections{Clients: clients}), nil
}

func (s *Server) allProducers(c *adminCall) ([]byte, error) {
	if err := c.who.Administer(); err != nil {
		return nil, err
	}
	table := wire.ProducerTable{Producers: map[string][]wire.ProducerInfo{}}
	for group, clients := range s.producers.connections() {
		for _, client := range clients {
			table.Producers[group] = append(table.Producers[group], wire.ProducerInfo(client))
		}
	}
	return wire.Encode(table), nil
}

// online returns the members of a group that are connected, in order of client id.
func (g *groups) online(group string) []*member {
	g.mu.RLock()
	defer g.mu.RUnlock()
	members := slices.SortedFunc(maps.Values(g.members[group]), func(a, b *member) int { return strings.Compare(a.Client, b.Client) })
	return slices.DeleteFunc(members, func(m *member) bool { return m.peer == nil })
}

func (s *Server) consumerConnections(c *adminCall) ([]byte, error) {
	group := c.String("consumerGroup")
	if err := c.check(c.who.AdministerGroup(group)); err != nil {
		return nil, err
	}
	all := wire.Connections{Subscriptions: map[string]wire.TaggedSubscription{}}
	for _, m := range s.groups.online(group) {
		all.Clients = append(all.Clients, describeConnection(m.Client, m.peer))
		all.ConsumeType, all.MessageModel, all.ConsumeFromWhere = m.manner.ConsumeType, strings.ToUpper(m.manner.MessageModel), m.manner.ConsumeFromWhere
		for topic, selector := range m.selectors {
			all.Subscriptions[topic] = describeSubscription(topic, selector)
		}
	}
	// Another protocol's consumers, which the broker knows by name alone.
	for _, name := range s.broker.LiveConsumers(group) {
		all.Clients = append(all.Clients, wire.Connection{ClientID: name, Language: "OTHER", Version: remoting.Version})
		all.ConsumeType, all.MessageModel = cmp.Or(all.ConsumeType, "CONSUME_PASSIVELY"), cmp.Or(all.MessageModel, "CLUSTERING")
	}
	if len(all.Clients) == 0 {
		return nil, remoting.Errorf(wire.ConsumerNotOnline, "group %.130q has no consumer online", group)
	}
	return wire.Encode(all), nil
}

func describeSubscription(topic string, selector store.Selector) wire.TaggedSubscription {
	sub := wire.TaggedSubscription{Subscription: wire.Subscription{Topic: topic, Expression: selector.Expression, ExpressionType: selector.Language}}
	for tag := range strings.SplitSeq(selector.Expression, "||") {
		if tag = strings.TrimSpace(tag); selector.Language == wire.ExpressionTag && tag != "" && tag != "*" {
			sub.Tags = append(sub.Tags, tag)
		}
	}
	return sub
}

// ask passes a question on to a member, and returns the body of its answer.
func (c *adminCall) ask(m *member, question *remoting.Command) ([]byte, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		// The end of a term closes the tool's connection, and waits for this call.
		select {
		case <-c.peer.Done():
			cancel()
		case <-ctx.Done():
		}
	}()
	reply, err := m.peer.Call(ctx, question, clientTimeout)
	switch {
	case errors.Is(err, remoting.ErrTimeout):
		return nil, remoting.Errorf(wire.ConsumeMsgTimeout, "consumer %q has not answered in %s", m.Client, clientTimeout)
	case err != nil:
		return nil, remoting.Errorf(remoting.SystemError, "consumer %q: %v", m.Client, err)
	}
	return reply.Body, reply.Err()
}

// addressee returns the member that a request names, and the fields that name it.
func (s *Server) addressee(c *adminCall) (*member, remoting.Fields, error) {
	group, client := c.String("consumerGroup"), c.String("clientId")
	if err := c.check(c.who.AdministerGroup(group)); err != nil {
		return nil, nil, err
	}
	for _, m := range s.groups.online(group) {
		if m.Client == client {
			return m, remoting.Fields{remoting.String("consumerGroup", group), remoting.String("clientId", client)}, nil
		}
	}
	return nil, nil, remoting.Errorf(remoting.SystemError, "no RocketMQ client %.130q of group %.130q is online", client, group)
}

func (s *Server) runningInfo(c *adminCall) ([]byte, error) {
	stack := c.BoolOr("jstackEnable", false)
	m, fields, err := s.addressee(c)
	if err != nil {
		return nil, err
	}
	return c.ask(m, &remoting.Command{Code: wire.GetConsumerRunningInfo, Fields: append(fields, remoting.String("jstackEnable", strconv.FormatBool(stack)))})
}

func (s *Server) consumeDirectly(c *adminCall) ([]byte, error) {
	id := c.String("msgId")
	m, fields, err := s.addressee(c)
	if err != nil {
		return nil, err
	}
	// An offset id ends in the position.
	position, err := strconv.ParseUint(id[max(len(id)-16, 0):], 16, 64)
	if err != nil {
		return nil, remoting.Errorf(wire.InvalidParameter, "msgId %.80q is not an offset message id", id)
	}
	from, stored, err := s.broker.Lookup(store.Position(position))
	if err == nil {
		err = c.who.Message(from.Topic, &stored.Message)
	}
	if err != nil {
		return nil, err
	}
	record, err := new(exporter).export([]store.Stored{stored}, from, c.peer.State.storeHost, s.opts.Cluster)
	if err != nil {
		return nil, err
	}
	fields = append(fields, remoting.String("msgId", id), remoting.String("brokerName", s.opts.BrokerName))
	return c.ask(m, &remoting.Command{Code: wire.ConsumeMessageDirectly, Fields: fields, Body: record})
}

// consumerStatus gathers the offsets that the members have in memory, and leaves out those that do not answer.
func (s *Server) consumerStatus(c *adminCall) ([]byte, error) {
	topic, group, only := c.String("topic"), c.String("group"), c.StringOr("clientAddr", "")
	if err := c.check(c.who.AdministerGroup(group)); err != nil {
		return nil, err
	}
	members := slices.DeleteFunc(s.groups.online(group), func(m *member) bool { return only != "" && m.Client != only })
	if len(members) == 0 {
		return nil, remoting.Errorf(remoting.SystemError, "group %.130q has no such consumer online", group)
	}
	rows := make([][]byte, len(members))
	var calls sync.WaitGroup
	for i, m := range members {
		calls.Go(func() {
			body, _ := c.ask(m, &remoting.Command{
				Code: wire.GetConsumerStatusFromClient, Fields: remoting.Fields{remoting.String("topic", topic), remoting.String("group", group)},
			})
			// The table's keys are objects, so it is passed on as it is.
			if table, kind, _, _ := jsonparser.Get(body, "messageQueueTable"); kind == jsonparser.Object {
				client, _ := json.Marshal(m.Client) // a string always encodes
				rows[i] = fmt.Appendf(nil, "%s:%s", client, table)
			}
		})
	}
	calls.Wait()
	rows = slices.DeleteFunc(rows, func(row []byte) bool { return row == nil })
	return fmt.Appendf(nil, `{"consumerTable":{%s}}`, bytes.Join(rows, []byte(","))), nil
}
