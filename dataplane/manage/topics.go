package manage

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/cluster"
	"github.com/millrace/millrace/dataplane/cluster/admin"
	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/names"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/web/api"
)

const newTopicQueues = 4

// internal reports whether a topic holds retries or dead letters.
func internal(topic string) bool {
	return strings.HasPrefix(topic, wire.RetryPrefix) || strings.HasPrefix(topic, wire.DeadLetterPrefix)
}

// ownerOf returns the group whose failures an internal topic holds, and for a QMQ group the subject.
func ownerOf(topic string) (group, subject string) {
	group, retries := strings.CutPrefix(topic, wire.RetryPrefix)
	if !retries {
		group = strings.TrimPrefix(group, wire.DeadLetterPrefix)
	}
	if at := strings.LastIndexByte(group, '@'); at >= 0 {
		return store.GroupOf(group), group[at+1:]
	}
	return group, ""
}

func seesTopic(who access.Caller, topic string) bool {
	if internal(topic) {
		if group, _ := ownerOf(topic); who.SeesGroup(group) {
			return true
		}
	}
	return who.SeesTopic(topic)
}

func checkSeesTopic(who access.Caller, topic string) error {
	if err := who.AnyBroker(); err != nil || seesTopic(who, topic) {
		return api.Deny(err)
	}
	return api.Deny(who.Read(topic))
}

// checkUsable refuses the broker's own topics, and a new name that not every client could use.
func checkUsable(site cluster.Site, topic string) error {
	if internal(topic) || rocketmq.Reserved([]byte(topic)) {
		return invalid("topic %.130q is the broker's own", topic)
	}
	if _, exists := site.Topic(topic); exists {
		return nil
	}
	return api.Fail(http.StatusBadRequest, rocketmq.CheckPinnable(topic))
}

func noTopic(topic string) error {
	return notFound("there is no topic %.130q: `millrace topics` lists them", topic)
}

var topicOrder = order[api.Topic]{"name", map[string]comparison[api.Topic]{
	"name":        by(func(t *api.Topic) string { return t.Name }),
	"queues":      by(func(t *api.Topic) int { return t.Queues }),
	"messages":    by(func(t *api.Topic) int64 { return t.Messages }),
	"sendRate":    by(func(t *api.Topic) float64 { return t.SendRate }),
	"deliverRate": by(func(t *api.Topic) float64 { return t.DeliverRate }),
	"groups":      by(func(t *api.Topic) int { return t.Groups }),
	"lag":         by(func(t *api.Topic) int64 { return t.Lag }),
}}

// Topics lists the topics that the caller may send to, consume or administer.
func (s *Service) Topics(ctx context.Context, who access.Caller, q api.TopicsQuery) (api.Page[api.Topic], error) {
	if err := cmp.Or(api.Deny(who.AnyBroker()), topicOrder.check(&q.ListQuery)); err != nil {
		return api.Page[api.Topic]{}, err
	}
	parts, reach, err := s.listTopics.read(ctx, q)
	rows := join(parts, func(t *api.Topic) string { return t.Name }, addTopic)
	return topicOrder.page(slices.DeleteFunc(rows, func(t api.Topic) bool { return !seesTopic(who, t.Name) }), q.ListQuery, reach), err
}

func addTopic(sum, t *api.Topic) {
	sum.Queues, sum.Groups = max(sum.Queues, t.Queues), max(sum.Groups, t.Groups)
	sum.Messages, sum.Lag = sum.Messages+t.Messages, sum.Lag+t.Lag
	sum.SendRate, sum.DeliverRate = sum.SendRate+t.SendRate, sum.DeliverRate+t.DeliverRate
}

func topicsHere(_ context.Context, site cluster.Site, q api.TopicsQuery) ([]api.Topic, error) {
	found := searching(q.Search)
	return countTopics(site, func(name string) bool { return (q.Internal || !internal(name)) && found(name) }), nil
}

func countTopics(site cluster.Site, keep func(name string) bool) []api.Topic {
	counts := site.CountTopics(keep)
	sent, delivered := site.SendRates(counts), map[string]float64{}
	site.DeliveryRates(func(f broker.Flow, rate float64) { delivered[f.Topic] += rate })
	topics := make([]api.Topic, len(counts))
	for i, c := range counts {
		topics[i] = api.Topic{
			Name: c.Name, Queues: c.Spec.Queues, Messages: c.Messages, Groups: c.Groups, Lag: c.Lag,
			Rates: api.Rates{SendRate: sent[i], DeliverRate: delivered[c.Name]}, NoSend: c.Settings.NoSend, NoConsume: c.Settings.NoConsume,
		}
	}
	return topics
}

// Topic describes one topic. Its groups are those that the caller sees, or all for its administrator.
func (s *Service) Topic(ctx context.Context, who access.Caller, name api.TopicName) (api.TopicDetail, error) {
	topic := names.Canonical(name.Topic)
	if err := checkSeesTopic(who, topic); err != nil {
		return api.TopicDetail{}, err
	}
	parts, reach, err := s.readTopic.read(ctx, topic)
	if err != nil {
		return api.TopicDetail{}, err
	}
	d := fold(slices.DeleteFunc(parts, func(d api.TopicDetail) bool { return d.Name == "" }), func(d *api.TopicDetail) string { return d.Name }, func(sum, d *api.TopicDetail) {
		addTopic(&sum.Topic, &d.Topic)
		sum.QueueStates, sum.Subscriptions = append(sum.QueueStates, d.QueueStates...), append(sum.Subscriptions, d.Subscriptions...)
	})[0]
	slices.SortStableFunc(d.QueueStates, func(a, b api.Queue) int { return strings.Compare(a.Broker, b.Broker) })
	all := who.AdministerTopic(topic) == nil
	d.Subscriptions = joinSubscriptions(slices.DeleteFunc(d.Subscriptions, func(sub api.Subscription) bool { return !all && !who.SeesGroup(sub.Group) }))
	d.Reach = reach
	return d, nil
}

func pinOf(site cluster.Site, topic string) (pin catalogue.Pin) {
	site.ReadCatalogue(func(c *catalogue.Catalogue) {
		entry, _ := catalogue.Find(c, catalogue.Topic{Name: topic})
		pin = entry.Pin
	})
	return pin
}

// offered returns how many of a topic's queues producers are offered.
func offered(info store.TopicInfo, pin catalogue.Pin) int {
	if len(pin.Groups) > 0 {
		return pin.Queues
	}
	return info.Settings.Offered(info.Spec.Queues)
}

func (s *Service) topicHere(_ context.Context, site cluster.Site, topic string) (api.TopicDetail, error) {
	counted := countTopics(site, func(name string) bool { return name == topic })
	if len(counted) == 0 {
		return api.TopicDetail{}, noTopic(topic)
	}
	info, _ := site.TopicInfo(topic)
	pin := pinOf(site, topic)
	d := api.TopicDetail{Topic: counted[0], WriteQueues: offered(info, pin), RetryLimit: int(info.Settings.MaxFailures), Pin: pin.Groups}
	queues, err := site.Queues(topic)
	for _, q := range queues {
		d.QueueStates = append(d.QueueStates, api.Queue{
			Broker: site.Name, Queue: q.Queue, MinOffset: int64(q.Min), NextOffset: int64(q.Next), Messages: site.Count(q.QueueName, q.Min), LastStoredAt: timeOf(q.LastStoredAt),
		})
	}
	if err == nil {
		d.Subscriptions, err = s.subscriptions(site, store.Survey{Topic: topic})
	}
	return d, err
}

// PutTopic makes a topic or changes it, throughout the cluster. It writes nothing if nothing differs.
func (s *Service) PutTopic(ctx context.Context, who access.Caller, p api.PutTopic) (api.TopicDetail, error) {
	p.Topic = names.Canonical(p.Topic)
	switch err := who.AdministerTopic(p.Topic); {
	case err != nil:
		return api.TopicDetail{}, api.Deny(err)
	case p.Queues != nil && (*p.Queues < 1 || *p.Queues > broker.MaxQueues):
		return api.TopicDetail{}, invalid("queues must be 1 to %d", broker.MaxQueues)
	case p.RetryLimit != nil && (*p.RetryLimit < 0 || *p.RetryLimit > math.MaxInt32):
		return api.TopicDetail{}, invalid("retryLimit must be 0, for none, or a number of retries")
	}
	changed, _, err := s.editTopic.home(ctx, exact[api.PutTopic]{p})
	if changed != "" {
		s.Record(ctx, who, api.Change{Action: "set topic", Topic: p.Topic, Detail: changed})
	}
	if err != nil {
		return api.TopicDetail{}, err
	}
	return s.Topic(ctx, who, api.TopicName{Topic: p.Topic})
}

func given[T any](chosen *T, otherwise T) T {
	if chosen != nil {
		return *chosen
	}
	return otherwise
}

// editTopicHere returns the topic's settings in words, if it has changed any.
func (s *Service) editTopicHere(ctx context.Context, site cluster.Site, request exact[api.PutTopic]) (changed string, err error) {
	p := request.Value
	s.editing.Lock()
	defer s.editing.Unlock()
	if err := cmp.Or(checkUsable(site, p.Topic), site.ConfirmLead()); err != nil {
		return "", err
	}
	before, exists := site.TopicInfo(p.Topic)
	pin := pinOf(site, p.Topic)
	queues, pinned := given(p.Queues, cmp.Or(offered(before, pin), newTopicQueues)), catalogue.NameSet(given(p.Pin, pin.Groups))
	next := store.PutTopic{Name: p.Topic, Spec: store.TopicSpec{Queues: max(before.Spec.Queues, queues)}, Settings: before.Settings}
	if settings := &next.Settings; settings.Offered(next.Spec.Queues) != queues {
		settings.WriteQueues = queues
	}
	next.Settings.NoSend, next.Settings.NoConsume = given(p.NoSend, before.Settings.NoSend), given(p.NoConsume, before.Settings.NoConsume)
	next.Settings.MaxFailures = int32(given(p.RetryLimit, int(before.Settings.MaxFailures)))
	words := fmt.Sprintf("queues %d, retry limit %d, pin %.1000s, sends %t, consumers %t",
		queues, next.Settings.MaxFailures, cmp.Or(strings.Join(pinned, " "), "none"), !next.Settings.NoSend, !next.Settings.NoConsume)

	// The pin comes first, so that a new topic is never in other groups' routes.
	if !slices.Equal(pinned, pin.Groups) || len(pinned) > 0 && pin.Queues != queues {
		if err := site.Pin(ctx, admin.Pin{Topic: p.Topic, Groups: pinned, Queues: queues}); err != nil {
			return "", api.Fail(http.StatusBadRequest, err)
		}
		changed = words
	}
	if exists && next.Spec == before.Spec && next.Settings == before.Settings {
		return changed, nil
	}
	if err := site.EditTopic(next); err != nil {
		return changed, err
	}
	cluster.Announce(site, catalogue.Topic{Name: p.Topic})
	return words, nil
}

// DeleteTopic deletes a topic with its messages and its groups' offsets, throughout the cluster.
func (s *Service) DeleteTopic(ctx context.Context, who access.Caller, name api.TopicName) (api.Done, error) {
	topic := names.Canonical(name.Topic)
	if err := who.AdministerTopic(topic); err != nil {
		return api.Done{}, api.Deny(err)
	}
	_, reach, err := s.dropTopic.home(ctx, topic)
	if err == nil {
		s.Record(ctx, who, api.Change{Action: "delete topic", Topic: topic})
	}
	return api.Done{Reach: reach}, err
}

func dropTopicHere(_ context.Context, site cluster.Site, topic string) (none peer.None, err error) {
	if err := site.ConfirmLead(); err != nil {
		return none, err
	}
	if _, exists := site.Topic(topic); !exists {
		return none, noTopic(topic)
	}
	if err = site.DeleteTopic(topic); err == nil {
		cluster.Announce(site, catalogue.Topic{Name: topic})
	}
	return none, err
}
