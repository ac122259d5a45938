package cutover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// Holdings is what RocketMQ's brokers have between them.
type Holdings struct {
	Topics map[string]wire.TopicConfig
	Groups map[string]wire.GroupConfig
	// Subscriptions are those for which a broker has offsets.
	Subscriptions []Subscription
}

// Subscription says that a group consumes a topic.
type Subscription struct{ Topic, Group string }

type inventory struct {
	topics  wire.TopicConfigs
	groups  wire.GroupConfigs
	offsets wire.ConsumerOffsets
	err     error
}

func (l *Link) importAll(ctx context.Context, b Broker) error {
	id, err := b.Identity()
	if err != nil {
		return err
	}
	names, addresses, err := l.survey(ctx, id)
	if err != nil {
		return err
	}
	l.brokers.Store(&addresses)
	all := Holdings{Topics: map[string]wire.TopicConfig{}, Groups: map[string]wire.GroupConfig{}}
	for i, found := range each(addresses, func(address string) inventory { return l.inventory(ctx, address) }) {
		if found.err != nil {
			err = errors.Join(err, fmt.Errorf("reading broker %s at %s: %w", names[i], addresses[i], found.err))
			continue
		}
		all.add(found)
	}
	// Producers may make topics here only if they can there.
	if model, ok := all.Topics[wire.AutoCreateTopic]; len(all.Topics) > 0 {
		l.autoCreate.Store(ok && model.Perm&wire.PermInherit != 0)
	}
	for _, name := range append(names, id.Cluster, id.Cluster+wire.ReplyTopicSuffix) {
		delete(all.Topics, name)
	}
	for name, t := range all.Topics {
		if t.Ordered() || l.opts.Ordered.Match(name) {
			t.Perm &^= wire.PermWrite
			all.Topics[name] = t
		}
	}
	return errors.Join(err, b.Import(all))
}

// survey returns RocketMQ's masters in this cluster, as any name server knows them.
func (l *Link) survey(ctx context.Context, id Identity) (names, addresses []string, err error) {
	type answer struct {
		wire.ClusterInfo
		err error
	}
	masters, clusters, answered := map[string]string{}, map[string]bool{}, false
	for _, a := range each(l.opts.NameServers, func(address string) (a answer) {
		a.ClusterInfo, a.err = fetch[wire.ClusterInfo](ctx, l, address, wire.GetBrokerClusterInfo)
		return a
	}) {
		err, answered = cmp.Or(err, a.err), answered || a.err == nil
		for name, b := range a.Brokers {
			switch master := b.Addrs[wire.MasterID]; {
			case slices.Contains(id.Siblings, name) || master == "":
			case b.Cluster == id.Cluster:
				masters[name] = master
			default:
				clusters[b.Cluster] = true
			}
		}
	}
	if !answered {
		return nil, nil, fmt.Errorf("no name server answers: %w", err)
	}
	if len(masters) == 0 && len(clusters) > 0 {
		l.brokers.Store(new([]string))
		return nil, nil, fmt.Errorf("RocketMQ has no broker in cluster %s: to import from one of %q, set broker.cluster to its name",
			id.Cluster, slices.Sorted(maps.Keys(clusters)))
	}
	for _, name := range slices.Sorted(maps.Keys(masters)) {
		names, addresses = append(names, name), append(addresses, masters[name])
	}
	return names, addresses, nil
}

// inventory asks for the offsets last, so that they cover every topic that it has found.
func (l *Link) inventory(ctx context.Context, address string) (found inventory) {
	if found.topics, found.err = fetch[wire.TopicConfigs](ctx, l, address, wire.GetAllTopicConfig); found.err != nil {
		return found
	}
	if found.groups, found.err = fetch[wire.GroupConfigs](ctx, l, address, wire.GetAllSubscriptionGroupConfig); found.err != nil {
		return found
	}
	found.offsets, found.err = fetch[wire.ConsumerOffsets](ctx, l, address, wire.GetAllConsumerOffset)
	return found
}

// add gives a topic the most queues, and every permission, that it has on any broker.
func (h *Holdings) add(found inventory) {
	for name, t := range found.topics.Topics {
		other := h.Topics[name]
		t.Name, t.Perm, t.Order = name, t.Perm|other.Perm, t.Order || other.Ordered()
		t.ReadQueues, t.WriteQueues = max(t.ReadQueues, other.ReadQueues), max(t.WriteQueues, other.WriteQueues)
		h.Topics[name] = t
	}
	maps.Copy(h.Groups, found.groups.Groups)
	for key := range found.offsets.Offsets {
		if topic, group, ok := strings.Cut(key, "@"); ok && found.groups.Groups[group] != nil && found.topics.Topics[topic].ReadQueues > 0 {
			h.Subscriptions = append(h.Subscriptions, Subscription{Topic: topic, Group: group})
		}
	}
}
