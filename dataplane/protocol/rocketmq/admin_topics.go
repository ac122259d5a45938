package rocketmq

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/web/api"
)

func permOf(settings catalogue.TopicSettings) (perm wire.Perm) {
	if !settings.NoConsume {
		perm |= wire.PermRead
	}
	if !settings.NoSend {
		perm |= wire.PermWrite
	}
	return perm
}

func configOf(t store.TopicInfo) wire.TopicConfig {
	config := wire.TopicConfig{Name: t.Name, ReadQueues: t.Spec.Queues, WriteQueues: t.Settings.Offered(t.Spec.Queues), Perm: permOf(t.Settings)}
	if t.Settings.Extra != "" {
		config.TopicTraits, _ = wire.Decode[wire.TopicTraits]([]byte(t.Settings.Extra)) // topicOf wrote it
	}
	return config
}

func topicOf(c wire.TopicConfig) store.PutTopic {
	settings := catalogue.TopicSettings{WriteQueues: c.WriteQueues, NoSend: c.Perm&wire.PermWrite == 0 || c.WriteQueues == 0, NoConsume: c.Perm&wire.PermRead == 0}
	if extra := string(wire.Encode(c.TopicTraits)); extra != "{}" {
		settings.Extra = extra
	}
	spec := store.TopicSpec{Queues: max(c.ReadQueues, c.WriteQueues), DeadLetters: strings.HasPrefix(c.Name, wire.DeadLetterPrefix)}
	return store.PutTopic{Name: c.Name, Spec: spec, Settings: settings}
}

func checkNotBuiltIn(topic string) error {
	if reserved([]byte(topic)) && !strings.HasPrefix(topic, wire.DeadLetterPrefix) {
		return remoting.Errorf(wire.InvalidParameter, "topic %s is the broker's own, and cannot be changed", topic)
	}
	return nil
}

func (s *Server) putTopic(c *adminCall) ([]byte, error) {
	config := wire.TopicConfig{
		Name: c.String("topic"), ReadQueues: int(c.Int32("readQueueNums")), WriteQueues: int(c.Int32("writeQueueNums")), Perm: wire.Perm(c.Int32("perm")),
		TopicTraits: wire.TopicTraits{Order: c.BoolOr("order", false), SysFlag: c.Int32Or("topicSysFlag", 0)},
	}
	before, exists := s.broker.TopicInfo(config.Name)
	err := cmp.Or(c.check(c.who.administerTopic(config.Name)), checkNotBuiltIn(config.Name))
	if err == nil && !exists { // Another protocol's topic may have a name that RocketMQ would not give.
		err = checkName("topic", config.Name, wire.MaxTopicBytes)
	}
	if err == nil && config.Perm&^(wire.PermRead|wire.PermWrite|wire.PermInherit) != 0 {
		err = remoting.Errorf(wire.InvalidParameter, "perm is %d, and must be 2 (write), 4 (read) or 6 (both)", config.Perm)
	}
	if err == nil {
		config.Attributes, err = alterAttributes(configOf(before).Attributes, c.StringOr("attributes", ""))
	}
	if err != nil {
		return nil, err
	}
	return nil, s.recorded(c.who, api.Change{Action: "set topic", Topic: config.Name}, s.broker.PutTopics(topicOf(config)))
}

// alterAttributes applies changes such as "+a=1,-b".
func alterAttributes(attributes map[string]string, changes string) (map[string]string, error) {
	if attributes == nil {
		attributes = map[string]string{}
	}
	for change := range strings.FieldsFuncSeq(changes, func(r rune) bool { return r == ',' }) {
		switch key, value, set := strings.Cut(change[1:], "="); {
		case change[0] == '+' && set && key != "":
			attributes[key] = value
		case change[0] == '-' && !set:
			delete(attributes, key)
		default:
			return nil, remoting.Errorf(wire.InvalidParameter, "attribute %.80q must be +key=value or -key", change)
		}
	}
	return attributes, nil
}

// deleteTopic has nothing to do as a name server, whose routes follow from the brokers' topics.
func (s *Server) deleteTopic(c *adminCall) ([]byte, error) {
	topic := c.String("topic")
	if err := cmp.Or(c.check(c.who.administerTopic(topic)), checkNotBuiltIn(topic)); err != nil || c.request.Code == wire.DeleteTopicInNameServer {
		return nil, err
	}
	return nil, s.recorded(c.who, api.Change{Action: "delete topic", Topic: topic}, s.broker.DeleteTopic(topic))
}

func (s *Server) topicConfig(c *adminCall) ([]byte, error) {
	topic := c.String("topic")
	if err := c.check(c.who.administerTopic(topic)); err != nil {
		return nil, err
	}
	info, exists := s.broker.TopicInfo(topic)
	if !exists {
		return nil, store.ErrNoTopic
	}
	return wire.Encode(configOf(info)), nil
}

func (s *Server) topicConfigs(c *adminCall) ([]byte, error) {
	all := wire.TopicConfigs{Topics: map[string]wire.TopicConfig{}, Version: wire.DataVersion{Counter: s.broker.TopicEdits()}}
	topics, err := visible(c.who, s.broker.Topics(), func(t store.TopicInfo) error { return c.who.administerTopic(t.Name) })
	for _, t := range topics {
		all.Topics[t.Name] = configOf(t)
	}
	return wire.Encode(all), err
}

// topicList names a retry topic for every group, since that is how mqadmin finds groups.
func (s *Server) topicList(c *adminCall) ([]byte, error) {
	var names []string
	if c.StringOr("cluster", s.opts.Cluster) == s.opts.Cluster {
		for _, t := range s.broker.Topics() {
			names = append(names, t.Name)
		}
		for _, group := range s.broker.Groups() {
			names = append(names, wire.RetryPrefix+group)
		}
	}
	slices.Sort(names)
	names, err := visible(c.who, slices.Compact(names), c.who.administerTopic)
	return wire.Encode(wire.TopicList{Topics: names}), err
}

func (s *Server) systemTopics(c *adminCall) ([]byte, error) {
	return wire.Encode(wire.TopicList{Topics: []string{wire.TraceTopic}}), c.who.Administer()
}

func (s *Server) topicStatus(c *adminCall) ([]byte, error) {
	topic := c.String("topic")
	if err := c.check(c.who.administerTopic(topic)); err != nil {
		return nil, err
	}
	queues, err := s.broker.Queues(topic)
	if errors.Is(err, store.ErrNoTopic) && isRetryTopic(topic) {
		queues, err = make([]broker.QueueStatus, 1), nil // as its route says
	}
	rows := make([]wire.QueueRow[wire.TopicOffsets], len(queues))
	for i, q := range queues {
		rows[i] = wire.QueueRow[wire.TopicOffsets]{Topic: topic, Queue: i, Value: wire.TopicOffsets{Min: int64(q.Min), Max: int64(q.Next), LastStoredAt: q.LastStoredAt}}
	}
	return wire.EncodeOffsetTable(s.opts.BrokerName, rows, "topicPutTps", s.rate(broker.Flow{Topic: topic})), err
}

// rate is in messages a second, over the last minute.
func (s *Server) rate(flow broker.Flow) float64 {
	w := s.broker.Traffic(flow, time.Minute)[0]
	return w.PerSecond(w.Messages)
}

func (s *Server) groupsOfTopic(c *adminCall) ([]byte, error) {
	topic := c.String("topic")
	return wire.Encode(wire.GroupList{Groups: s.broker.GroupsOf(topic)}), c.check(c.who.administerTopic(topic))
}
