package rocketmq

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/web/api"
)

// adminCall is a request of one of RocketMQ's tools.
type adminCall struct {
	remoting.FieldReader
	peer    *peer
	request *remoting.Command
	who     caller
	// reply takes the fields of the answer, if it has any.
	reply remoting.Fields
}

// An adminHandler returns the body of the answer, and its errors may be the broker's own.
type adminHandler func(*adminCall) ([]byte, error)

func (s *Server) registerAdmin() {
	s.handleAdmin(4, map[remoting.Code]adminHandler{
		wire.GetBrokerClusterInfo:             s.clusterInfo,
		wire.GetBrokerRuntimeInfo:             s.runtimeInfo,
		wire.GetBrokerConfig:                  s.brokerConfig,
		wire.UpdateBrokerConfig:               s.updateBrokerConfig,
		wire.ViewBrokerStatsData:              s.stats,
		wire.PutKVConfig:                      s.keyValue,
		wire.GetKVConfig:                      s.keyValue,
		wire.DeleteKVConfig:                   s.keyValue,
		wire.GetAllTopicList:                  s.topicList,
		wire.GetTopicsByCluster:               s.topicList,
		wire.GetSystemTopicList:               s.systemTopics,
		wire.GetAllTopicConfig:                s.topicConfigs,
		wire.GetTopicConfig:                   s.topicConfig,
		wire.UpdateAndCreateTopic:             s.putTopic,
		wire.DeleteTopicInBroker:              s.deleteTopic,
		wire.DeleteTopicInNameServer:          s.deleteTopic,
		wire.GetTopicStatsInfo:                s.topicStatus,
		wire.QueryTopicConsumeByWho:           s.groupsOfTopic,
		wire.GetAllSubscriptionGroupConfig:    s.groupConfigs,
		wire.GetSubscriptionGroupConfig:       s.groupConfig,
		wire.UpdateAndCreateSubscriptionGroup: s.putGroup,
		wire.DeleteSubscriptionGroup:          s.deleteGroup,
		wire.QueryTopicsByConsumer:            s.topicsOfGroup,
		wire.GetConsumeStats:                  s.progress,
		wire.InvokeBrokerToResetOffset:        s.resetOffsets,
		wire.GetConsumerConnectionList:        s.consumerConnections,
		wire.GetProducerConnectionList:        s.producerConnections,
		wire.GetAllProducerInfo:               s.allProducers,
	})
	// These wait for a client, and must not hold up the rest.
	s.handleAdmin(16, map[remoting.Code]adminHandler{
		wire.GetConsumerRunningInfo:          s.runningInfo,
		wire.ConsumeMessageDirectly:          s.consumeDirectly,
		wire.InvokeBrokerToGetConsumerStatus: s.consumerStatus,
	})
}

func (s *Server) handleAdmin(workers int, handlers map[remoting.Code]adminHandler) {
	s.endpoint.Handle(remoting.Executor{Workers: workers}, func(p *peer, request *remoting.Command) error {
		call := &adminCall{FieldReader: request.Fields.Reader(), peer: p, request: request, who: callerOf(p, request)}
		body, err := handlers[request.Code](call)
		if _, worded := err.(*remoting.Error); worded { //nolint:errorlint // Handlers do not wrap it.
			return err
		}
		if err != nil {
			return refusal(err)
		}
		p.Reply(request.Ticket(), body, call.reply...)
		return nil
	}, slices.Collect(maps.Keys(handlers))...)
}

// check returns the refusal of a right, or else the first fault in the fields that have been read.
func (c *adminCall) check(denied error) error {
	if err := c.Err(); denied == nil && err != nil {
		return remoting.Errorf(wire.InvalidParameter, "%v", err)
	}
	return denied
}

func (s *Server) record(who caller, change api.Change) {
	if s.opts.Record != nil {
		s.opts.Record(s.broker, who.rights, change)
	}
}

// recorded returns the outcome of a change, which it logs with its user if it has succeeded.
func (s *Server) recorded(who caller, change api.Change, err error) error {
	if err == nil {
		s.record(who, change)
	}
	return err
}

// administerTopic gives a retry or dead-letter topic to its group's administrators too.
func (c caller) administerTopic(topic string) error {
	for _, prefix := range []string{wire.RetryPrefix, wire.DeadLetterPrefix} {
		if group, ok := strings.CutPrefix(topic, prefix); ok && c.AdministerGroup(store.GroupOf(group)) == nil {
			return nil
		}
	}
	return c.AdministerTopic(topic)
}

// visible keeps what the caller may administer, and refuses one who may administer none of it.
func visible[T any](who caller, all []T, may func(T) error) ([]T, error) {
	denied := who.Administer()
	if denied == nil {
		return all, nil
	}
	if all = slices.DeleteFunc(all, func(item T) bool { return may(item) != nil }); len(all) == 0 {
		return nil, denied
	}
	return all, nil
}

// browsing reports whether a group only looks at messages. It gets no subscription and no
// offsets, so that it holds nothing on the disk.
func browsing(group string) bool { return group == wire.ToolsGroup }

// keyValue serves the name server's store of values, in which the tools note ordered topics.
func (s *Server) keyValue(c *adminCall) ([]byte, error) {
	key := "rocketmq/kv/" + c.String("namespace") + "\x00" + c.String("key")
	right, change := c.who.Administer(), api.Change{Action: "set value", Detail: fmt.Sprintf("%.200s in %.200s", c.String("key"), c.String("namespace"))}
	if c.String("namespace") == "ORDER_TOPIC_CONFIG" {
		right, change.Topic = c.who.AdministerTopic(c.String("key")), fmt.Sprintf("%.255s", c.String("key"))
	}
	if err := c.check(right); err != nil {
		return nil, err
	}
	switch c.request.Code {
	case wire.PutKVConfig:
		return nil, s.recorded(c.who, change, s.broker.PutNote(key, c.StringOr("value", "")))
	case wire.DeleteKVConfig:
		change.Action = "delete value"
		return nil, s.recorded(c.who, change, s.broker.PutNote(key, ""))
	}
	value := s.broker.Note(key)
	if value == "" {
		return nil, remoting.Errorf(wire.QueryNotFound, "the key has no value")
	}
	c.reply = remoting.Fields{remoting.String("value", value)}
	return nil, nil
}
