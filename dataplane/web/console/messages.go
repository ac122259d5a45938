package console

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/dataplane/web/api"
)

// maxDumpBytes is how much of a body that is not text is shown.
const maxDumpBytes = 4 << 10

func messageLink(ref string) string {
	if ref == "" {
		return ""
	}
	return link("/message", "ref", ref)
}

// messageColumns follow a column of times.
func messageColumns(when column[api.Message]) []column[api.Message] {
	return []column[api.Message]{
		when.linked(func(m api.Message) string { return messageLink(m.Ref) }),
		cellColumn("Topic", func(m api.Message) cell { return cell{Text: cmp.Or(m.Origin, m.Topic)} }),
		cellColumn("Keys", func(m api.Message) cell { return cell{Text: strings.Join(m.Keys, " "), Href: messageLink(m.Ref)} }),
		cellColumn("Tags", func(m api.Message) cell { return cell{Text: strings.Join(m.Tags, " ")} }),
		cellColumn("Body", func(m api.Message) cell {
			return cell{Text: cmp.Or(m.Preview, byteSize(float64(m.Bytes))), Code: true, Tone: quiet}
		}),
	}
}

func (v *visit) storedColumn(title string) column[api.Message] {
	return cellColumn(title, func(m api.Message) cell { return v.moment(m.StoredAt) })
}

func messageList(v *visit) {
	v.Title, v.About, v.home = "Messages", "Find a message, and see what each group has done with it.", "/messages"
	l, zone := v.listing("", "-storedAt"), " ("+v.now.Format("MST")+")"
	q := api.MessagesQuery{
		ListQuery: l.query(), Key: strings.TrimSpace(v.query.Get("key")), Topic: strings.TrimSpace(v.query.Get("topic")), From: v.timeParam("from"), To: v.timeParam("to"),
	}
	if !v.showsBroker() {
		v.ok(api.Deny(v.caller.Messaging()))
	}
	v.add(section{Form: &form{Submit: "Find", Fields: []field{
		{Type: "text", Name: "key", Label: "Id or key", Value: q.Key}, {Type: "text", Name: "topic", Label: "Topic", Value: q.Topic},
		{Type: "datetime-local", Name: "from", Label: "From" + zone, Value: v.query.Get("from")}, {Type: "datetime-local", Name: "to", Label: "To" + zone, Value: v.query.Get("to")},
	}}})
	if q.Key == "" && q.Topic == "" {
		v.add(section{Empty: &empty{Title: "Where is my message?", Text: "Give its id or one of its keys. Or give a topic, to go through its messages by time."}})
		return
	}
	showList(v, l, ask(v, v.Broker.Messages, q),
		empty{Title: "No such message", Text: "It may be past its retention. A delayed message is under Delays until it is due, and a transactional one appears when it is committed."},
		messageColumns(v.storedColumn("Stored").sortedBy("storedAt"))...)
}

var fateTones = map[string]tone{
	api.FateConsumed: good, api.FateRetrying: warn, api.FateWaiting: warn, api.FateDead: bad, api.FateFiltered: quiet, api.FateSkipped: quiet,
}

func messagePage(v *visit) {
	v.Title, v.Trail, v.home = "Message", []anchor{{Text: "Messages", Href: "/messages"}}, "/messages"
	m := ask(v, v.Broker.Message, api.MessageRef{Ref: v.query.Get("ref")})
	if v.err != nil {
		return
	}
	v.Title, v.Trail = cmp.Or(m.ID, m.Ref), append(v.Trail, anchor{Text: m.Topic, Href: link("/messages", "topic", m.Topic)})
	facts := slices.DeleteFunc([]fact{
		{"Topic", cell{Text: m.Topic, Href: topicLink(m.Topic)}}, {"First sent to", cell{Text: m.Origin, Href: topicLink(m.Origin)}},
		{"Keys", cell{Text: strings.Join(m.Keys, " ")}}, {"Tags", cell{Text: strings.Join(m.Tags, " ")}},
		{"Stored", v.moment(m.StoredAt)}, {"Sent", v.moment(m.BornAt)}, {"Sent from", cell{Text: m.BornHost}},
		{"Place", cell{Text: fmt.Sprintf("%s, queue %d, offset %d", m.Broker, m.Queue, m.Offset)}},
	}, func(f fact) bool { return f.Value.Text == "" })
	v.add(section{Facts: facts})

	fates := section{Title: "What each group has done", Empty: &empty{Title: "No group consumes this topic", Text: "A group that starts from the beginning would get this message."}}
	if len(m.Fates) > 0 {
		fates.Empty, fates.Table = nil, tableOf(v, v.listing("", ""), m.Fates,
			textColumn("Group", func(f api.Fate) string { return f.Group }).linked(func(f api.Fate) string { return groupLink(f.Group) }),
			textColumn("State", func(f api.Fate) string { return f.State }).styled(func(f api.Fate, c *cell) { *c = badge(f.State, fateTones[f.State]) }),
			textColumn("Consumer", func(f api.Fate) string { return cmp.Or(f.Consumer, f.Member) }),
			countColumn("Failures", "failures", func(f api.Fate) int { return f.Failures }).alarming(bad),
			cellColumn("Until", func(f api.Fate) cell { return v.moment(f.Until) }),
			cellColumn("", func(f api.Fate) cell {
				if f.State == api.FateDead && f.Ref != "" {
					return cell{Button: v.resendButton(f.Group, "", f.Ref)}
				}
				return cell{}
			}))
	}
	v.add(fates)

	body, whole := section{Title: "Body", Note: byteSize(float64(len(m.Body) + len(m.BodyBase64))), Text: clip(m.Body)}, len(m.Body) <= maxDataBytes
	if len(m.BodyBase64) > 0 {
		body.Text, whole = hex.Dump(m.BodyBase64[:min(len(m.BodyBase64), maxDumpBytes)]), len(m.BodyBase64) <= maxDumpBytes
	}
	if m.Compressed {
		body.Note += ", compressed"
	}
	if !whole {
		body.Note += ", of which this is the start. The HTTP API gives all of it."
	}
	v.add(body)
	if len(m.Properties) > 0 {
		properties := section{Title: "Properties"}
		for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
			properties.Facts = append(properties.Facts, fact{name, cell{Text: m.Properties[name], Code: true}})
		}
		v.add(properties)
	}
}

func delayList(v *visit) {
	v.Title, v.About, v.home = "Delays", "Messages that are not due yet, soonest first.", "/delays"
	l, topic := v.listing("", ""), v.query.Get("topic")
	if topic != "" {
		v.Title, v.Trail = topic, []anchor{{Text: "Delays", Href: "/delays"}}
	}
	columns := messageColumns(cellColumn("Due", func(m api.Message) cell { return v.moment(m.DueAt) }))
	showList(v, l, ask(v, v.Broker.Delays, api.DelaysQuery{ListQuery: l.query(), Topic: topic}),
		empty{Title: "No message is waiting for its time", Text: "One that is sent with a delay or a delivery time is listed here until then."},
		slices.Insert(columns, 1, cellColumn("In", func(m api.Message) cell { return cell{Text: seconds(max(m.DueAt.Sub(v.now).Seconds(), 0))} }))...)
}

// resendButton is nil for a visitor who may not use it.
func (v *visit) resendButton(group, subject, ref string) *form {
	if v.caller.AdministerGroup(group) != nil {
		return nil
	}
	return &form{Action: "/dead-letters/resend", Submit: "Send again", Fields: []field{hidden("group", group), hidden("subject", subject), hidden("ref", ref)}}
}

func deadLetterList(v *visit) {
	v.Title, v.About, v.home = "Dead letters", "Messages that a group has given up on. They are kept until they are sent again or purged.", "/dead-letters"
	none := empty{Title: "No dead letters", Text: "A message lands here when every retry has failed."}
	group, subject := v.group(), v.query.Get("subject")
	if group == "" {
		l := v.listing("", "-messages")
		showList(v, l, ask(v, v.Broker.DeadLetterQueues, l.query()), none,
			textColumn("Group", func(q api.DeadLetterQueue) string { return q.Group }).linked(func(q api.DeadLetterQueue) string { return lettersLink(q.Group, q.Subject) }),
			textColumn("QMQ subject", func(q api.DeadLetterQueue) string { return q.Subject }).sortedBy("subject"),
			countColumn("Dead letters", "messages", func(q api.DeadLetterQueue) int64 { return q.Messages }).alarming(bad),
			cellColumn("Oldest", func(q api.DeadLetterQueue) cell { return v.moment(q.Oldest) }).sortedBy("oldest"))
		return
	}
	v.Title, v.Trail = strings.TrimSpace(group+" "+subject), []anchor{{Text: "Dead letters", Href: "/dead-letters"}}
	l := v.listing("", "")
	letters := ask(v, v.Broker.DeadLetters, api.DeadLettersQuery{ListQuery: l.query(), Group: group, Subject: subject})
	// Beside a search, "all" would seem to mean the matches.
	if letters.Total > 0 && l.search == "" && v.caller.AdministerGroup(group) == nil {
		v.Actions = []anchor{
			{Text: "Send all again", Href: link("/dead-letters/resend", "group", group, "subject", subject, "all", "1")},
			{Text: "Purge all", Href: link("/dead-letters/purge", "group", group, "subject", subject, "all", "1"), Tone: bad},
		}
	}
	showList(v, l, letters, none, append(messageColumns(v.storedColumn("Died")),
		cellColumn("", func(m api.Message) cell { return cell{Button: v.resendButton(group, subject, m.Ref)} }))...)
}
