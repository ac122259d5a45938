package console

import (
	"cmp"
	"context"
	"strings"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/web/api"
)

// Broker is the service behind the broker's HTTP API. It checks the caller's rights, and logs changes.
type Broker interface {
	Brokers(context.Context, access.Caller, struct{}) (api.Brokers, error)
	Clients(context.Context, access.Caller, api.ClientsQuery) (api.Page[api.Client], error)
	Changes(context.Context, access.Caller, api.ListQuery) (api.Page[api.Change], error)

	Topics(context.Context, access.Caller, api.TopicsQuery) (api.Page[api.Topic], error)
	Topic(context.Context, access.Caller, api.TopicName) (api.TopicDetail, error)

	Groups(context.Context, access.Caller, api.ListQuery) (api.Page[api.Group], error)
	Group(context.Context, access.Caller, api.GroupName) (api.GroupDetail, error)
	Pause(context.Context, access.Caller, api.GroupName) (api.Done, error)
	Resume(context.Context, access.Caller, api.GroupName) (api.Done, error)
	DeleteGroup(context.Context, access.Caller, api.DeleteGroup) (api.Done, error)
	Reset(context.Context, access.Caller, api.Reset) (api.ResetPlan, error)

	Messages(context.Context, access.Caller, api.MessagesQuery) (api.Page[api.Message], error)
	Message(context.Context, access.Caller, api.MessageRef) (api.MessageDetail, error)
	Delays(context.Context, access.Caller, api.DelaysQuery) (api.Page[api.Message], error)

	DeadLetterQueues(context.Context, access.Caller, api.ListQuery) (api.Page[api.DeadLetterQueue], error)
	DeadLetters(context.Context, access.Caller, api.DeadLettersQuery) (api.Page[api.Message], error)
	Resend(context.Context, access.Caller, api.DeadLetterChoice) (api.Done, error)
	Purge(context.Context, access.Caller, api.DeadLetterChoice) (api.Done, error)
}

// brokerPages change nothing on GET, where a change only asks to be confirmed.
var brokerPages = map[string]func(*visit){
	"GET /cluster": clusterPage, "GET /clients": clientList, "GET /changes": changeList,
	"GET /topics": topicList, "GET /topic": topicPage, "GET /groups": groupList, "GET /group": groupPage,
	"GET /messages": messageList, "GET /message": messagePage, "GET /delays": delayList, "GET /dead-letters": deadLetterList,

	"GET /group/pause": askToPause, "POST /group/pause": pauseGroup,
	"GET /group/resume": askToResume, "POST /group/resume": resumeGroup,
	"GET /group/reset": previewReset, "POST /group/reset": resetGroup,
	"GET /group/delete": askToDelete, "POST /group/delete": deleteGroup,
	"GET /dead-letters/resend": askToResend, "POST /dead-letters/resend": resendLetters,
	"GET /dead-letters/purge": askToPurge, "POST /dead-letters/purge": purgeLetters,
}

// ask makes a call as the visitor, unless the page has failed already.
func ask[Request, Answer any](v *visit, call func(context.Context, access.Caller, Request) (Answer, error), request Request) (answer Answer) {
	if v.err == nil {
		var err error
		answer, err = call(v.ctx, v.caller, request)
		v.ok(err)
	}
	return answer
}

func (l listing) query() api.ListQuery {
	q := api.ListQuery{Search: l.search, Sort: l.sort, Page: l.offset/l.size + 1, PerPage: l.size}
	if l.descending {
		q.Sort = "-" + q.Sort
	}
	return q
}

// showList adds a page of the broker's, or what stands for none.
func showList[T any](v *visit, l listing, list api.Page[T], none empty, columns ...column[T]) {
	v.noteMissing(list.Reach)
	if list.Truncated {
		v.notify(warn, "There was too much to look through. A narrower topic or time finds the rest.")
	}
	if l.offset -= l.offset % l.size; list.Total == 0 && l.search == "" {
		v.add(section{Empty: &none})
	} else {
		v.add(section{Table: pageOf(v, l, list.Items, list.Total, columns...)})
	}
}

func (v *visit) noteMissing(reach api.Reach) {
	for _, m := range reach.Missing {
		v.notify(warn, sentence("broker group "+m.Broker+" did not answer: "+m.Cause))
	}
}

func countColumn[T any, N int | int64](title, key string, of func(T) N) column[T] {
	return numberColumn(title, amount, func(row T) float64 { return float64(of(row)) }).sortedBy(key)
}

func rate(perSecond float64) string { return amount(perSecond) + "/s" }

func number[N int | int64](n N) cell { return cell{Text: amount(float64(n))} }

func clusterPage(v *visit) {
	v.Title, v.home = "Cluster", "/cluster"
	cluster := ask(v, v.Broker.Brokers, struct{}{})
	v.About = "The broker groups of " + cluster.Cluster + ", and their replicas."
	v.noteMissing(cluster.Reach)
	for _, g := range cluster.Groups {
		if !g.Reachable {
			v.add(section{Title: g.Name, Note: g.Address, Stats: []fact{{"State", cell{Text: "no answer", Tone: bad}}}})
			continue
		}
		if g.Disk.Refusing {
			v.notify(bad, "The disk of "+g.Name+" is full, so it refuses sends. Skip or delete a group that is far behind, or purge dead letters.")
		}
		v.add(section{
			Title: g.Name, Note: g.Address + " · " + g.Version,
			Stats: []fact{
				{"State", cell{Text: g.State, Tone: cmp.Or(good.when(g.State == "active"), warn)}}, {"Topics", number(g.Topics)}, {"Messages", number(g.Messages)},
				{"In", cell{Text: rate(g.SendRate)}}, {"Out", cell{Text: rate(g.DeliverRate)}},
				{"Disk used", cell{Text: byteSize(float64(g.Disk.UsedBytes))}}, {"Disk free", cell{Text: byteSize(float64(g.Disk.FreeBytes)), Tone: bad.when(g.Disk.Refusing)}},
			},
			Table: tableOf(v, v.listing("", ""), g.Members,
				textColumn("Replica", func(m api.Member) string { return m.Name }),
				textColumn("Address", func(m api.Member) string { return m.Address }),
				textColumn("Role", func(m api.Member) string { return m.Role }),
				cellColumn("State", func(m api.Member) cell { return badge(m.State, cmp.Or(good.when(m.State == "current"), warn)) }),
				numberColumn("Entries behind", amount, func(m api.Member) float64 {
					if m.Lag == nil {
						return quotient(0, 0)
					}
					return float64(*m.Lag)
				})),
		})
	}
}

func clientColumns() []column[api.Client] {
	return []column[api.Client]{
		textColumn("Client", func(c api.Client) string { return c.ID }).sortedBy("id"),
		textColumn("Role", func(c api.Client) string { return c.Role }),
		textColumn("Group", func(c api.Client) string { return c.Group }).styled(func(c api.Client, shown *cell) {
			if c.Role == "consumer" {
				shown.Href = groupLink(c.Group)
			}
		}),
		textColumn("Topics", func(c api.Client) string { return strings.Join(c.Topics, ", ") }).sortedBy(""),
		textColumn("Protocol", func(c api.Client) string { return c.Protocol }),
		textColumn("Language", func(c api.Client) string { return c.Language }),
		textColumn("Address", func(c api.Client) string { return c.Address }),
	}
}

func clientList(v *visit) {
	v.Title, v.About, v.home = "Clients", "The producers and consumers that are connected now.", "/clients"
	l := v.listing("", "")
	showList(v, l, ask(v, v.Broker.Clients, api.ClientsQuery{ListQuery: l.query()}),
		empty{Title: "No client is connected", Text: "A RocketMQ or QMQ client appears here with its first heartbeat."}, clientColumns()...)
}

func changeList(v *visit) {
	v.Title, v.About, v.home = "Changes", "What has been done to topics and groups, and by whom.", "/changes"
	l := v.listing("", "-time")
	showList(v, l, ask(v, v.Broker.Changes, l.query()),
		empty{Title: "Nothing has been changed", Text: "Pausing, resetting or deleting a group, and sending or purging dead letters, is recorded here."},
		cellColumn("Time", func(c api.Change) cell { return v.moment(c.Time) }).sortedBy("time"),
		textColumn("Action", func(c api.Change) string { return c.Action }),
		textColumn("Group", func(c api.Change) string { return c.Group }),
		textColumn("Topic", func(c api.Change) string { return c.Topic }),
		textColumn("Detail", func(c api.Change) string { return c.Detail }).sortedBy(""),
		textColumn("User", func(c api.Change) string { return c.User }),
		textColumn("Address", func(c api.Change) string { return c.Address }))
}
