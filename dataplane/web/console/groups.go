package console

import (
	"slices"

	"github.com/millrace/millrace/dataplane/web/api"
)

func lettersLink(group, subject string) string {
	return link("/dead-letters", "group", group, "subject", subject)
}

func groupList(v *visit) {
	v.Title, v.About, v.home = "Consumer groups", "How far behind each group is, in messages and in time.", "/groups"
	l := v.listing("", "-lag")
	showList(v, l, ask(v, v.Broker.Groups, l.query()),
		empty{Title: "No consumer groups yet", Text: "A group is made by its first consumer:", Command: "millrace tail orders --group billing"},
		slices.Concat([]column[api.Group]{
			textColumn("Group", func(g api.Group) string { return g.Name }).sortedBy("name").styled(func(g api.Group, c *cell) {
				if c.Href = groupLink(g.Name); g.Paused {
					c.Links = []anchor{{Text: "paused", Href: c.Href, Tone: warn}}
				}
			}),
		}, backlogColumns(func(g api.Group) api.Backlog { return g.Backlog }), []column[api.Group]{
			numberColumn("Out", rate, func(g api.Group) float64 { return g.DeliverRate }).sortedBy("deliverRate"),
			countColumn("Topics", "topics", func(g api.Group) int { return g.Topics }),
			countColumn("Clients", "clients", func(g api.Group) int { return g.Clients }),
			countColumn("Dead letters", "deadLetters", func(g api.Group) int64 { return g.DeadLetters }).alarming(bad).linked(func(g api.Group) string { return lettersLink(g.Name, "") }),
		})...)
}

func groupPage(v *visit) {
	v.Title, v.Trail, v.home = v.query.Get("name"), []anchor{{Text: "Consumer groups", Href: "/groups"}}, "/groups"
	g := ask(v, v.Broker.Group, api.GroupName{Group: v.Title})
	v.noteMissing(g.Reach)
	toggle := anchor{Text: "Pause", Href: link("/group/pause", "group", g.Name)}
	if g.Paused {
		v.Badges, toggle = []cell{badge("paused", warn)}, anchor{Text: "Resume", Href: link("/group/resume", "group", g.Name)}
	}
	if v.caller.AdministerGroup(g.Name) == nil {
		v.Actions = []anchor{
			toggle, {Text: "Reset", Href: link("/group/reset", "group", g.Name)},
			{Text: "Skip the backlog", Href: link("/group/reset", "group", g.Name, "to", "latest")},
			{Text: "Delete", Href: link("/group/delete", "group", g.Name), Tone: bad},
		}
	}
	late := warn.when(g.LagSeconds >= worryingLag)
	v.add(section{Stats: []fact{
		{"Lag", cell{Text: number(g.Lag).Text, Tone: late}}, {"Oldest waiting", cell{Text: seconds(g.LagSeconds), Tone: late}},
		{"Out", cell{Text: rate(g.DeliverRate)}}, {"Clients", number(g.Clients)},
		{"Dead letters", cell{Text: number(g.DeadLetters).Text, Href: lettersLink(g.Name, ""), Tone: bad.when(g.DeadLetters > 0)}},
	}})

	type queue struct {
		topic string
		api.QueueProgress
	}
	var queues []queue
	for _, s := range g.Subscriptions {
		for _, q := range s.Queues {
			queues = append(queues, queue{s.Topic, q})
		}
	}
	if len(g.Subscriptions) > 0 {
		name := textColumn("Topic", func(s api.Subscription) string { return s.Topic }).linked(func(s api.Subscription) string { return topicLink(s.Topic) })
		v.add(section{Title: "Topics", Table: v.subscriptionTable(g.Subscriptions, name)})
	}
	if len(queues) > 0 {
		v.add(section{Title: "Queues", Table: tableOf(v, v.listing("queue-", ""), queues, append([]column[queue]{
			textColumn("Topic", func(q queue) string { return q.topic }),
			textColumn("Broker group", func(q queue) string { return q.Broker }),
			countColumn("Queue", "queue", func(q queue) int { return q.Queue }),
			countColumn("Offset", "at", func(q queue) int64 { return q.Offset }),
			countColumn("Next offset", "next", func(q queue) int64 { return q.NextOffset }),
		}, backlogColumns(func(q queue) api.Backlog { return q.Backlog })...)...)})
	}
	if len(g.Members) > 0 {
		v.add(section{Title: "Clients", Table: tableOf(v, v.listing("client-", ""), g.Members, clientColumns()...)})
	}
}
