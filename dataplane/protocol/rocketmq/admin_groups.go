package rocketmq

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/web/api"
)

var defaultRules = wire.GroupRules{Consume: true, Broadcast: true, MaxFailures: defaultMaxFailures}

func groupOf(config wire.GroupConfig) (store.PutGroup, error) {
	rules, err := config.Rules(defaultRules)
	return store.PutGroup{Name: rules.Name, Settings: catalogue.ConsumerSettings{
		Paused: !rules.Consume, NoBroadcast: !rules.Broadcast, MaxFailures: max(rules.MaxFailures, 0), Extra: string(wire.Encode(config)),
	}}, err
}

func (s *Server) groupConfigOf(group string) wire.GroupConfig {
	settings := s.broker.GroupSettings(group)
	config, _ := wire.Decode[wire.GroupConfig]([]byte(cmp.Or(settings.Extra, "{}"))) // groupOf wrote it
	return config.With(wire.GroupRules{Name: group, Consume: !settings.Paused, Broadcast: !settings.NoBroadcast, MaxFailures: s.maxFailures(group, -1)})
}

// maxFailures is the limit that a consumer has named, or if that is negative its group's.
func (s *Server) maxFailures(group string, named int32) int32 {
	if named >= 0 {
		return named
	}
	return cmp.Or(s.broker.GroupSettings(group).MaxFailures, defaultMaxFailures)
}

func (s *Server) hasGroup(group string) bool {
	return s.broker.GroupSettings(group).Version > 0 || slices.Contains(s.broker.Groups(), group)
}

func (s *Server) putGroup(c *adminCall) ([]byte, error) {
	config, malformed := wire.Decode[wire.GroupConfig](c.request.Body)
	group, err := groupOf(config)
	if err := c.who.AdministerGroup(group.Name); err != nil {
		return nil, err
	}
	if err = cmp.Or(malformed, err); err != nil {
		return nil, remoting.Errorf(wire.InvalidParameter, "%v", err)
	}
	// Another protocol's group may have a name that RocketMQ would not give.
	if err := checkGroup(group.Name); err != nil && !s.hasGroup(group.Name) {
		return nil, err
	}
	change := api.Change{Action: "set group", Group: group.Name, Detail: fmt.Sprintf("paused %t, retry limit %d", group.Settings.Paused, group.Settings.MaxFailures)}
	return nil, s.recorded(c.who, change, s.broker.PutGroups(group))
}

func (s *Server) deleteGroup(c *adminCall) ([]byte, error) {
	group, purge := c.String("groupName"), c.BoolOr("cleanOffset", false)
	if err := c.check(c.who.AdministerGroup(group)); err != nil {
		return nil, err
	}
	change := api.Change{Action: "delete group", Group: group, Detail: fmt.Sprintf("offsets kept %t", !purge)}
	return nil, s.recorded(c.who, change, s.broker.DeleteGroup(group, purge))
}

func (s *Server) groupConfig(c *adminCall) ([]byte, error) {
	group := c.String("group")
	if err := c.check(c.who.AdministerGroup(group)); err != nil {
		return nil, err
	}
	if !s.hasGroup(group) {
		return nil, store.ErrNoGroup
	}
	return wire.Encode(s.groupConfigOf(group)), nil
}

func (s *Server) groupConfigs(c *adminCall) ([]byte, error) {
	all := wire.GroupConfigs{Groups: map[string]wire.GroupConfig{}}
	groups, err := visible(c.who, s.broker.Groups(), c.who.AdministerGroup)
	for _, group := range groups {
		all.Groups[group] = s.groupConfigOf(group)
	}
	return wire.Encode(all), err
}

func (s *Server) topicsOfGroup(c *adminCall) ([]byte, error) {
	group := c.String("group")
	return wire.Encode(wire.TopicList{Topics: s.broker.TopicsOf(group)}), c.check(c.who.AdministerGroup(group))
}

// progress puts a group at its oldest open message, from which tools take its latency. Acks leave
// gaps after that, so the other offsets are those whose distances from it are its lag and its leases.
func (s *Server) progress(c *adminCall) ([]byte, error) {
	group := c.String("consumerGroup")
	topics := strings.FieldsFunc(c.StringOr("topicList", c.StringOr("topic", "")), func(r rune) bool { return r == ';' })
	if err := c.check(c.who.AdministerGroup(group)); err != nil {
		return nil, err
	}
	queues, err := s.broker.Progress(group, slices.Compact(slices.Sorted(slices.Values(topics)))...)
	rows, rate := make([]wire.QueueRow[wire.GroupOffsets], len(queues)), 0.0
	for i, q := range queues {
		consumed := int64(q.Next) - q.Lag
		if q.WaitingSince > 0 {
			consumed = int64(q.Offset)
		}
		rows[i] = wire.QueueRow[wire.GroupOffsets]{Topic: q.Topic, Queue: q.Queue, Value: wire.GroupOffsets{
			Max: consumed + q.Lag, Consumed: consumed, Pulled: consumed + q.Leased, LastStoredAt: q.DoneStoredAt,
		}}
		if q.Queue == 0 {
			rate += s.rate(broker.Flow{Kind: broker.Delivered, Topic: q.Topic, Group: group})
		}
	}
	return wire.EncodeOffsetTable(s.opts.BrokerName, rows, "consumeTps", rate), err
}

func (s *Server) resetOffsets(c *adminCall) ([]byte, error) {
	topic, group := c.String("topic"), c.String("group")
	target := broker.Target{Millis: c.Int64Or("timestamp", -1)}
	if target.Millis == -1 {
		target.Millis = math.MaxInt64
	}
	if queue := c.Int32Or("queueId", -1); queue >= 0 {
		target.Queues = []int{int(queue)}
	}
	if offset := store.Offset(c.Int64Or("offset", -1)); offset >= 0 && target.Queues != nil {
		target.Offset = &offset
	} else {
		target.OnlyBack = !c.BoolOr("isForce", false)
	}
	// A reset subscribes the group, and so gives it a hold on the topic.
	if err := c.check(cmp.Or(c.who.AdministerGroup(group), c.who.administerTopic(topic))); err != nil {
		return nil, err
	}
	plan, err := s.broker.PlanReset(group, topic, target)
	if err != nil {
		return nil, err
	}
	rows := make([]wire.QueueRow[int64], len(plan.To))
	for i, to := range plan.To {
		rows[i] = wire.QueueRow[int64]{Topic: topic, Queue: to.Queue, Value: int64(to.Offset)}
	}
	body := wire.EncodeOffsetTable(s.opts.BrokerName, rows, "", 0)

	// Broadcast consumers keep their own offsets, so they can only be told.
	online := s.groups.online(group)
	broadcasters := slices.DeleteFunc(slices.Clone(online), func(m *member) bool { return m.broadcastReader == "" })
	notice := &remoting.Command{Code: wire.ResetConsumerClientOffset, Body: body, Fields: remoting.Fields{
		remoting.String("topic", topic), remoting.String("group", group), remoting.Int("timestamp", c.Int64Or("timestamp", -1)), remoting.String("isForce", "true"),
	}}
	for _, m := range broadcasters {
		err = errors.Join(err, m.peer.CallOneWay(notice))
	}
	var refused error
	if len(online) == 0 || len(broadcasters) < len(online) {
		refused = s.broker.Reset(plan)
	}
	return body, errors.Join(err, s.recorded(c.who, api.Change{Action: "reset group", Group: group, Topic: topic}, refused))
}
