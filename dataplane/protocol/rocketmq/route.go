package rocketmq

import (
	"fmt"
	"slices"

	"github.com/millrace/millrace/dataplane/cluster"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

const (
	// maxAutoQueues is the most queues that a producer's first send can give a topic.
	maxAutoQueues = 8
	// maxGatherings bounds the lists of consumers that wait for other groups.
	maxGatherings = 4096
)

// Groups is what a cluster.Service knows of the other broker groups.
type Groups interface {
	Route(topic string, queues int) ([]cluster.Place, error)
	Alone() bool
	Consumers(group string) []string
	ShareConsumers(list func(group string) []string)
	PassReply(cluster.Reply) error
	TakeReplies(cluster.ReplyTaker)
}

type alone struct{}

func (alone) Route(string, int) ([]cluster.Place, error) { return nil, nil }
func (alone) Alone() bool                                { return true }
func (alone) Consumers(string) []string                  { return nil }
func (alone) PassReply(cluster.Reply) error              { return cluster.ErrNoRequester }
func (alone) TakeReplies(cluster.ReplyTaker)             {}
func (alone) ShareConsumers(func(string) []string)       {}

func (s *Server) route(p *peer, request *remoting.Command) error {
	fields := request.Fields.Reader()
	topic := fields.String("topic")
	if err := fields.Err(); err != nil {
		return err
	}
	info, exists := s.broker.TopicInfo(topic)
	spec, perm := info.Spec, permOf(info.Settings)
	switch {
	case topic == wire.AutoCreateTopic:
		spec.Queues, perm = maxAutoQueues, perm|wire.PermInherit
	case !exists && topic == s.opts.Cluster:
		// Applications give Java's createTopic this name, to find the brokers by.
		spec.Queues = maxAutoQueues
	case !exists && isRetryTopic(topic):
		// Consumers ask just before the heartbeat that makes it, and then not for 30 s.
		spec.Queues = 1
	case !exists && (topic == wire.TraceTopic || topic == s.opts.Cluster+wire.ReplyTopicSuffix):
		// Clients take these for granted.
		spec.Queues = 1
	}
	// A group that has yet to join cannot tell that a topic does not exist.
	places, err := s.places(topic, spec.Queues, info.Settings.Offered(spec.Queues))
	switch {
	case err != nil:
		return err
	case spec.Queues == 0:
		return remoting.Errorf(wire.TopicNotExist, "topic %.130q does not exist: the first send to it makes it", topic)
	}
	var route wire.Route
	for _, place := range places {
		queues := wire.QueueData{BrokerName: place.Group, Perm: perm, ReadQueues: int32(place.ReadQueues), WriteQueues: int32(place.WriteQueues)}
		if !place.Writable {
			queues.Perm &^= wire.PermWrite
		}
		route.Queues = append(route.Queues, queues)
		// Consumers ask a random one of the brokers who is in their group, and skip a rebalance if it is down.
		if !place.Away {
			route.Brokers = append(route.Brokers, s.brokerData(p, place))
		}
	}
	p.Reply(request.Ticket(), route.Encode(wire.WantsStandardJSON(request)))
	return nil
}

// gatherConsumers answers with the members of the caller's cohort that any group of the cluster knows of.
func (s *Server) gatherConsumers(p *peer, ticket remoting.Ticket, group string) error {
	local, cohort := s.groups, cohortName(group, s.groups.cohortOf(p, group))
	answer := func(elsewhere []string) {
		ids := slices.Concat(local.sharers(cohort), elsewhere)
		if slices.Sort(ids); len(ids) == 0 {
			p.Fail(ticket, remoting.Errorf(remoting.SystemError, "group %s has no members", group))
			return
		}
		p.Reply(ticket, wire.EncodeConsumerIDs(slices.Compact(ids)))
	}
	if s.opts.Groups.Alone() {
		answer(nil)
		return nil
	}
	if s.gatherings.Add(1) > maxGatherings {
		// An error would make Go give up its queues, and part of the list would make it take others'.
		s.gatherings.Add(-1)
		return reasonUnavailable
	}
	go func() {
		defer s.gatherings.Add(-1)
		answer(s.opts.Groups.Consumers(cohort))
	}()
	return nil
}

// CheckPinnable refuses a name that is not that of an application's topic.
func CheckPinnable(topic string) error {
	if checkName("topic", topic, wire.MaxTopicBytes) != nil {
		return fmt.Errorf("topic %.130q must be 1 to %d letters, digits or any of %% - _ |", topic, wire.MaxTopicBytes)
	}
	if reserved([]byte(topic)) || isRetryTopic(topic) {
		return fmt.Errorf("topic %s is the broker's own, and cannot be pinned", topic)
	}
	return nil
}
