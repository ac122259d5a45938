package rocketmq

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/millrace/millrace/dataplane/cluster"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

func readAssignmentQuery(who caller, body []byte) (query wire.AssignmentQuery, err error) {
	if err := who.Messaging(); err != nil {
		return query, err
	}
	if err := json.Unmarshal(body, &query); err != nil {
		return query, remoting.Errorf(wire.InvalidParameter, "the body does not name a topic and a group: %v", err)
	}
	return query, cmp.Or(checkName("topic", query.Topic, wire.MaxTopicBytes), checkGroup(query.Group))
}

// assign shares out queues for the consumers that leave balancing to the broker.
func (s *Server) assign(p *peer, request *remoting.Command) error {
	who := callerOf(p, request)
	query, err := readAssignmentQuery(who, request.Body)
	if err = cmp.Or(err, who.Consume(query.Topic, query.Group)); err != nil {
		return err
	}
	spec, _ := s.broker.Topic(query.Topic)
	places, err := s.opts.Groups.Route(query.Topic, spec.Queues)
	if err != nil {
		return err
	}
	if places == nil {
		places = []cluster.Place{{Group: s.opts.BrokerName, ReadQueues: spec.Queues}}
	}
	slices.SortFunc(places, func(a, b cluster.Place) int { return strings.Compare(a.Group, b.Group) })
	broadcast := query.MessageModel == "BROADCASTING"
	pops := !broadcast && s.broker.GroupSettings(query.Group).Leases(query.Topic)
	var all []wire.Assignment
	for _, place := range places {
		if pops && place.ReadQueues > 0 {
			all = append(all, wire.Assignment{Queue: wire.MessageQueue{BrokerName: place.Group, Topic: query.Topic, QueueID: -1}, Mode: wire.ModePop})
		}
		for i := 0; !pops && i < place.ReadQueues; i++ {
			all = append(all, wire.Assignment{Queue: wire.MessageQueue{BrokerName: place.Group, Topic: query.Topic, QueueID: int32(i)}, Mode: wire.ModePull})
		}
	}
	if !pops && !broadcast {
		cohort := cohortName(query.Group, s.groups.cohortOf(p, query.Group))
		members := slices.Concat(s.groups.sharers(cohort), s.opts.Groups.Consumers(cohort))
		slices.Sort(members)
		all = share(all, slices.Compact(members), query.ClientID)
	}
	body, err := json.Marshal(wire.Assignments{List: all})
	if err == nil {
		p.Reply(request.Ticket(), body)
	}
	return err
}

// share deals queues round the members, and returns nil to one that is not known yet.
func share(all []wire.Assignment, members []string, client string) []wire.Assignment {
	seat := slices.Index(members, client)
	if seat < 0 {
		return nil
	}
	own := []wire.Assignment{}
	for i := seat; i < len(all); i += len(members) {
		own = append(own, all[i])
	}
	return own
}

func (s *Server) setMode(p *peer, request *remoting.Command) error {
	who := callerOf(p, request)
	query, err := readAssignmentQuery(who, request.Body)
	if err = cmp.Or(err, who.AdministerGroup(query.Group)); err != nil {
		return err
	}
	if query.Mode != wire.ModePull && (query.Mode != wire.ModePop || isRetryTopic(query.Topic)) {
		return remoting.Errorf(wire.InvalidParameter, "mode is %.20q, and must be PULL, or POP for a topic that is not a retry topic", query.Mode)
	}
	if err := s.broker.SetLeasing(query.Group, query.Topic, query.Mode == wire.ModePop); err != nil {
		return refusal(err)
	}
	s.groups.mu.RLock()
	s.groups.notify(query.Group)
	s.groups.mu.RUnlock()
	p.Reply(request.Ticket(), nil)
	return nil
}
