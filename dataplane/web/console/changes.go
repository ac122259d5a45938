package console

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/web/api"
)

// outcomeCookie carries what a change has done to the next page. A parameter would let any link claim it.
const outcomeCookie = "millrace-outcome"

// finish leaves a change that has succeeded for a page that is safe to reload.
func (v *visit) finish(next, outcome string, reach api.Reach) {
	if v.err != nil {
		return
	}
	t := good
	if len(reach.Missing) > 0 {
		t, outcome = warn, fmt.Sprintf("%s But %s did not answer, among them %s.", outcome, counted(len(reach.Missing), "broker group"), reach.Missing[0].Broker)
	}
	v.setCookie(outcomeCookie, string(t)+":"+url.QueryEscape(outcome), time.Minute)
	v.redirect = next
}

// recall shows the outcome of the last change, once.
func (v *visit) recall() {
	if cookie, err := v.r.Cookie(outcomeCookie); err == nil {
		t, escaped, _ := strings.Cut(cookie.Value, ":")
		if outcome, err := url.QueryUnescape(escaped); err == nil {
			v.notify(tone(t), outcome)
		}
		v.setCookie(outcomeCookie, "", 0)
	}
}

func (v *visit) group() string { return v.r.Form.Get("group") }

// changePage heads a page that asks about a change to a group.
func (v *visit) changePage(title, consequence string) {
	v.ok(api.Deny(v.caller.AdministerGroup(v.group())))
	v.Title, v.About, v.home = title, consequence, "/groups"
	v.Trail = []anchor{{Text: "Consumer groups", Href: "/groups"}, {Text: v.group(), Href: groupLink(v.group())}}
}

// confirm adds the form that posts the page's own parameters.
func (v *visit) confirm(submit string, t tone, cancel string, more ...field) {
	v.add(section{Form: &form{Method: http.MethodPost, Action: v.r.URL.Path, Fields: append(v.carry(), more...), Submit: submit, Tone: t, Cancel: cancel}})
}

func askToPause(v *visit) {
	v.changePage("Pause "+v.group()+"?", "Its consumers get no messages until it is resumed. None is lost.")
	v.confirm("Pause", "", groupLink(v.group()))
}

func pauseGroup(v *visit) {
	v.finish(groupLink(v.group()), "The group is paused.", ask(v, v.Broker.Pause, api.GroupName{Group: v.group()}).Reach)
}

func askToResume(v *visit) {
	v.changePage("Resume "+v.group()+"?", "Its consumers go on where they were.")
	v.confirm("Resume", "", groupLink(v.group()))
}

func resumeGroup(v *visit) {
	v.finish(groupLink(v.group()), "The group has resumed.", ask(v, v.Broker.Resume, api.GroupName{Group: v.group()}).Reach)
}

func askToDelete(v *visit) {
	v.changePage("Delete "+v.group()+"?", "It loses its settings, and messages are no longer kept for it. Its dead letters stay. A consumer that is still running makes it anew.")
	v.confirm("Delete the group", bad, groupLink(v.group()),
		field{Name: "offsets", Label: "Its offsets", Options: []option{{"drop", "Drop them"}, {"keep", "Keep them for 30 days"}}})
}

func deleteGroup(v *visit) {
	done := ask(v, v.Broker.DeleteGroup, api.DeleteGroup{Group: v.group(), KeepOffsets: v.r.Form.Get("offsets") == "keep"})
	v.finish("/groups", "The group is deleted.", done.Reach)
}

func (v *visit) reset(preview bool) api.ResetPlan {
	values := v.r.Form
	request := api.Reset{Group: v.group(), Topic: values.Get("topic"), To: values.Get("to"), Preview: preview}
	switch request.To {
	case "time":
		at := v.timeParam("time")
		if request.To = stamp(at); at.IsZero() {
			v.fail(http.StatusBadRequest, "give the time to reset to")
		}
	case "offset":
		request.Broker = values.Get("broker")
		offset, offsetErr := strconv.ParseInt(values.Get("at"), 10, 64)
		queue, queueErr := strconv.Atoi(values.Get("queue"))
		if request.To, request.Offset, request.Queue = "", &offset, &queue; offsetErr != nil || queueErr != nil {
			v.fail(http.StatusBadRequest, "give the queue and the offset to reset to, as numbers")
		}
	}
	return ask(v, v.Broker.Reset, request)
}

func previewReset(v *visit) {
	v.changePage("Reset "+v.group(), "Move the group to another place in its queues. Nothing changes until you confirm the preview.")
	topic := field{Name: "topic", Label: "Topic", Value: v.query.Get("topic"), Options: []option{{"", "All its topics"}}}
	for _, s := range ask(v, v.Broker.Group, api.GroupName{Group: v.group()}).Subscriptions {
		topic.Options = append(topic.Options, option{s.Topic, s.Topic})
	}
	input := func(typ, name, label, usual string) field {
		return field{Type: typ, Name: name, Label: label, Value: cmp.Or(v.query.Get(name), usual)}
	}
	v.add(section{Form: &form{Submit: "Preview", Fields: []field{
		hidden("group", v.group()), topic,
		{Name: "to", Label: "To", Value: v.query.Get("to"), Options: []option{
			{"time", "A time"}, {"earliest", "The oldest message"}, {"latest", "The end, skipping all that waits"}, {"offset", "An offset in one queue"},
		}},
		input("datetime-local", "time", "Time ("+v.now.Format("MST")+")", v.now.Add(-time.Hour).Format(localLayout)),
		input("text", "broker", "Broker group (optional)", ""), input("number", "queue", "Queue", ""), input("number", "at", "Offset", ""),
	}}})
	if !v.query.Has("to") {
		return
	}
	plan := v.reset(true)
	v.noteMissing(plan.Reach)
	v.add(section{Title: "Preview", Stats: []fact{
		{"Skipped for good", cell{Text: number(plan.Skipped).Text, Tone: bad.when(plan.Skipped > 0)}}, {"Delivered again", number(plan.Repeated)}, {"Queues", number(len(plan.Moves))},
	}})
	v.confirm("Reset the group", bad, groupLink(v.group()))
	v.add(section{Table: tableOf(v, v.listing("", ""), plan.Moves,
		textColumn("Topic", func(m api.Move) string { return strings.TrimSpace(m.Topic + " " + m.Member) }),
		textColumn("Broker group", func(m api.Move) string { return m.Broker }),
		countColumn("Queue", "queue", func(m api.Move) int { return m.Queue }),
		countColumn("From offset", "from", func(m api.Move) int64 { return m.From }),
		countColumn("To offset", "to", func(m api.Move) int64 { return m.To }),
		countColumn("Lag now", "before", func(m api.Move) int64 { return m.LagBefore }),
		countColumn("Lag after", "after", func(m api.Move) int64 { return m.LagAfter }))})
}

func resetGroup(v *visit) {
	plan := v.reset(false)
	v.finish(groupLink(v.group()), fmt.Sprintf("The group is reset. It skips %s, and gets %s again.", counted(plan.Skipped, "message"), number(plan.Repeated).Text), plan.Reach)
}

func (v *visit) letters() api.DeadLetterChoice {
	return api.DeadLetterChoice{Group: v.group(), Subject: v.r.Form.Get("subject"), Refs: v.r.Form["ref"], All: v.r.Form.Has("all")}
}

func (v *visit) lettersLink() string { return lettersLink(v.group(), v.r.Form.Get("subject")) }

func askToResend(v *visit) {
	v.changePage("Send the dead letters of "+v.group()+" again?", "They go to this group alone, with their failures forgotten.")
	v.confirm("Send them again", "", v.lettersLink())
}

func resendLetters(v *visit) {
	done := ask(v, v.Broker.Resend, v.letters())
	v.finish(v.lettersLink(), "Sent "+counted(done.Messages, "dead letter")+" again.", done.Reach)
}

func askToPurge(v *visit) {
	v.changePage("Purge the dead letters of "+v.group()+"?", "They are deleted for good.")
	v.confirm("Purge them", bad, v.lettersLink())
}

func purgeLetters(v *visit) {
	done := ask(v, v.Broker.Purge, v.letters())
	v.finish(v.lettersLink(), "Purged "+counted(done.Messages, "dead letter")+".", done.Reach)
}
