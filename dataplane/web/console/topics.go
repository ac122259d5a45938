package console

import (
	"slices"

	"github.com/millrace/millrace/dataplane/web/api"
)

// worryingLag is the age in seconds at which a backlog is coloured.
const worryingLag = 30

func topicLink(name string) string { return link("/topic", "name", name) }
func groupLink(name string) string { return link("/group", "name", name) }

func topicList(v *visit) {
	v.Title, v.About, v.home = "Topics", "Rates are over the last minute.", "/topics"
	l, internal := v.listing("", "name"), v.query.Has("internal")
	if v.Actions = []anchor{{Text: "Show retry and dead-letter topics", Href: v.here("internal", "1", "offset", "")}}; internal {
		v.Actions = []anchor{{Text: "Hide retry and dead-letter topics", Href: v.here("internal", "", "offset", "")}}
	}
	showList(v, l, ask(v, v.Broker.Topics, api.TopicsQuery{ListQuery: l.query(), Internal: internal}),
		empty{Title: "No topics yet", Text: "A topic is made by its first message:", Command: "millrace send orders hello"},
		textColumn("Topic", func(t api.Topic) string { return t.Name }).sortedBy("name").linked(func(t api.Topic) string { return topicLink(t.Name) }),
		countColumn("Messages", "messages", func(t api.Topic) int64 { return t.Messages }),
		numberColumn("In", rate, func(t api.Topic) float64 { return t.SendRate }).sortedBy("sendRate"),
		numberColumn("Out", rate, func(t api.Topic) float64 { return t.DeliverRate }).sortedBy("deliverRate"),
		countColumn("Queues", "queues", func(t api.Topic) int { return t.Queues }),
		countColumn("Groups", "groups", func(t api.Topic) int { return t.Groups }),
		countColumn("Largest lag", "lag", func(t api.Topic) int64 { return t.Lag }))
}

func topicPage(v *visit) {
	v.Title, v.Trail, v.home = v.query.Get("name"), []anchor{{Text: "Topics", Href: "/topics"}}, "/topics"
	t := ask(v, v.Broker.Topic, api.TopicName{Topic: v.Title})
	v.noteMissing(t.Reach)
	if t.NoSend {
		v.Badges = append(v.Badges, badge("closed to producers", warn))
	}
	if t.NoConsume {
		v.Badges = append(v.Badges, badge("closed to consumers", warn))
	}
	v.Actions = []anchor{{Text: "Messages", Href: link("/messages", "topic", t.Name)}, {Text: "Delays", Href: link("/delays", "topic", t.Name)}}
	v.add(section{Stats: []fact{
		{"Messages", number(t.Messages)}, {"In", cell{Text: rate(t.SendRate)}}, {"Out", cell{Text: rate(t.DeliverRate)}}, {"Groups", number(t.Groups)}, {"Largest lag", number(t.Lag)},
	}})
	groups := section{Title: "Consumer groups", Empty: &empty{Title: "No group consumes this topic", Text: "Its messages are kept until their retention has passed."}}
	if len(t.Subscriptions) > 0 {
		name := textColumn("Group", func(s api.Subscription) string { return s.Group }).linked(func(s api.Subscription) string { return groupLink(s.Group) })
		groups.Empty, groups.Table = nil, v.subscriptionTable(t.Subscriptions, name)
	}
	v.add(groups)
	v.add(section{Title: "Queues", Table: tableOf(v, v.listing("queue-", ""), t.QueueStates,
		textColumn("Broker group", func(q api.Queue) string { return q.Broker }),
		countColumn("Queue", "queue", func(q api.Queue) int { return q.Queue }),
		countColumn("Messages", "messages", func(q api.Queue) int64 { return q.Messages }),
		countColumn("First offset", "first", func(q api.Queue) int64 { return q.MinOffset }),
		countColumn("Next offset", "next", func(q api.Queue) int64 { return q.NextOffset }),
		cellColumn("Last message", func(q api.Queue) cell { return v.moment(q.LastStoredAt) }))})
}

func backlogColumns[T any](of func(T) api.Backlog) []column[T] {
	worry := func(row T, c *cell) {
		if of(row).LagSeconds >= worryingLag {
			c.Tone = warn
		}
	}
	return []column[T]{
		countColumn("Lag", "lag", func(row T) int64 { return of(row).Lag }).styled(worry),
		numberColumn("Oldest waiting", seconds, func(row T) float64 { return of(row).LagSeconds }).sortedBy("lagSeconds").styled(worry),
		countColumn("On lease", "leased", func(row T) int64 { return of(row).Leased }),
	}
}

func (v *visit) subscriptionTable(subscriptions []api.Subscription, name column[api.Subscription]) *table {
	return tableOf(v, v.listing("", "-lag"), subscriptions, slices.Concat(
		[]column[api.Subscription]{
			name, textColumn("Mode", func(s api.Subscription) string { return s.Mode }), textColumn("Filter", func(s api.Subscription) string { return s.Filter }),
		},
		backlogColumns(func(s api.Subscription) api.Backlog { return s.Backlog }),
		[]column[api.Subscription]{
			numberColumn("Out", rate, func(s api.Subscription) float64 { return s.DeliverRate }),
			cellColumn("Last seen", func(s api.Subscription) cell { return v.moment(s.SeenAt) }),
		})...)
}
