package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/cluster"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/cutover"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// withApache counts the consumers that RocketMQ's brokers know of. Clients ask any one broker
// who is in their group, and find this one up to 30 s apart.
type withApache struct {
	Groups
	apache *cutover.Link
}

func (withApache) Alone() bool { return false }

func (w withApache) Consumers(cohort string) []string {
	group, _ := parseCohortName(cohort) // Apache knows no cohorts
	var there []string
	var asking sync.WaitGroup
	asking.Go(func() { there = w.apache.Consumers(group) })
	here := w.Groups.Consumers(cohort)
	asking.Wait()
	return slices.Concat(here, there)
}

// beginCutover is for the start of a term, and its result for the end.
func (s *Server) beginCutover() (end func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	if link := s.opts.Cutover; link != nil {
		running.Go(func() {
			select {
			case <-s.listening:
				link.Run(ctx, joiner{s})
			case <-ctx.Done():
			}
		})
	}
	return func() {
		cancel()
		running.Wait()
	}
}

// joiner is one term's Server as a cutover.Broker.
type joiner struct{ *Server }

func (j joiner) Identity() (id cutover.Identity, err error) {
	places, err := j.places("", 1, 1)
	id = cutover.Identity{Name: j.opts.BrokerName, Cluster: j.opts.Cluster, Port: uint16(j.brokerPort.Load()), Edits: j.broker.TopicEdits()}
	for _, p := range places {
		id.Siblings = append(id.Siblings, p.Group)
		id.Writable = id.Writable || p.Self && p.Writable
	}
	return id, err
}

// Topics is this group's part of every route.
func (j joiner) Topics(autoCreate bool) (configs []wire.TopicConfig, err error) {
	topics := j.broker.Topics()
	// As RocketMQ's brokers do. A name server refuses a first registration of just one topic.
	implied := map[string]int{j.opts.Cluster: maxAutoQueues, j.opts.BrokerName: 1, j.opts.Cluster + wire.ReplyTopicSuffix: 1}
	if autoCreate {
		implied[wire.AutoCreateTopic] = maxAutoQueues
	}
	for name, queues := range implied {
		if _, exists := j.broker.Topic(name); !exists {
			topics = append(topics, store.TopicInfo{Name: name, Spec: store.TopicSpec{Queues: queues}})
		}
	}
	for _, t := range topics {
		config := configOf(t)
		places, err := j.places(t.Name, config.ReadQueues, config.WriteQueues)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(places, func(p cluster.Place) bool { return p.Self }); i >= 0 {
			if config.WriteQueues, config.TopicTraits = places[i].WriteQueues, (wire.TopicTraits{}); !places[i].Writable {
				config.Perm &^= wire.PermWrite
			}
			if t.Name == wire.AutoCreateTopic {
				config.Perm |= wire.PermInherit
			}
			configs = append(configs, config)
		}
	}
	return configs, nil
}

// Import adds what this group has never had. Subscriptions come first: a topic enters routes
// at once, and a consumer that starts "from the last offset" must not skip what is sent to it.
func (j joiner) Import(from cutover.Holdings) error {
	var subscriptions []store.Subscribe
	for _, sub := range from.Subscriptions {
		if _, known := j.broker.Selector(sub.Group, sub.Topic); !known && importable(sub.Topic) && checkGroup(sub.Group) == nil && !builtInGroup(sub.Group) {
			subscriptions = append(subscriptions, store.Subscribe{Topic: sub.Topic, Group: sub.Group, Start: store.StartEarliest})
		}
	}
	if err := j.broker.Subscribe(subscriptions, nil); err != nil {
		return err
	}
	var problems []error
	var groups []store.PutGroup
	for name, config := range from.Groups {
		if builtInGroup(name) || j.broker.GroupSettings(name).Version > 0 {
			continue
		}
		if group, err := groupOf(config); errors.Join(err, checkGroup(group.Name)) != nil || len(group.Settings.Extra) > broker.MaxExtraBytes {
			problems = append(problems, fmt.Errorf("group %.130q is left out, for its name or its configuration", name))
		} else {
			groups = append(groups, group)
		}
	}
	var topics []store.PutTopic
	for _, config := range from.Topics {
		topic := topicOf(config)
		switch topic.OnlyNew = true; {
		case !importable(config.Name):
		case checkName("topic", config.Name, wire.MaxTopicBytes) != nil || broker.CheckTopic(topic) != nil:
			problems = append(problems, fmt.Errorf("topic %.130q is left out, for its name or its configuration", config.Name))
		default:
			topics = append(topics, topic)
		}
	}
	return errors.Join(append(problems[:min(len(problems), 10)], j.broker.PutGroups(groups...), j.broker.PutTopics(topics...))...)
}

// importable leaves out the topics that RocketMQ keeps for itself, and dead letters, whose topic comes with the first.
func importable(topic string) bool {
	return !reserved([]byte(topic)) && topic != "BenchmarkTest" && !strings.HasPrefix(topic, "rmq_sys_") &&
		(!strings.HasPrefix(topic, "RMQ_SYS_") || topic == wire.TraceTopic)
}

func builtInGroup(group string) bool {
	return browsing(group) || group == "FILTERSRV_CONSUMER" || group == "SELF_TEST_C_GROUP" ||
		strings.HasPrefix(group, "CID_ONS") || strings.HasPrefix(group, "CID_RMQ_SYS_")
}
