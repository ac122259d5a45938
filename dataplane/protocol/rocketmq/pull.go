package rocketmq

import (
	"cmp"
	"math"
	"sync"
	"time"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// readQueue reads the fields that name a queue.
func readQueue(fields *remoting.FieldReader) store.QueueName {
	return store.QueueName{Topic: fields.String("topic"), Queue: int(fields.Int32("queueId"))}
}

func (s *Server) pull(p *peer, request *remoting.Command) error {
	fields := request.Fields.Reader()
	flag := wire.PullFlag(fields.Int32("sysFlag"))
	pull := broker.Pull{Group: fields.String("consumerGroup"), Query: store.Query{
		From:        readQueue(&fields),
		Offset:      store.Offset(fields.Int64("queueOffset")),
		MaxMessages: int(fields.Int32("maxMsgNums")),
		MaxBytes:    int(fields.Int32Or("maxMsgBytes", math.MaxInt32)),
	}}
	if flag&wire.PullMayWait != 0 {
		pull.Wait = time.Duration(min(fields.Int64("suspendTimeoutMillis"), math.MaxInt32)) * time.Millisecond
	}
	consumed := store.Commit{Group: pull.Group, Queue: pull.From, Offset: store.Offset(fields.Int64Or("commitOffset", -1))}
	selector := store.Selector{Language: fields.StringOr("expressionType", wire.ExpressionTag), Expression: fields.StringOr("subscription", "")}
	who := callerOf(p, request)
	if err := cmp.Or(fields.Err(), checkGroup(pull.Group), who.Consume(pull.From.Topic, pull.Group)); err != nil {
		return err
	}

	own, subscribed := s.groups.interest(p, pull.Group, pull.From.Topic)
	var err error
	var likely store.Filter
	switch {
	case flag&wire.PullSubscription != 0:
	case subscribed:
		selector = own.selector
	default:
		// After a reconnect, pulls come up to 30 s before the heartbeat.
		if selector, err = s.rememberedSelector(pull.Group, pull.From.Topic, selector.Language); err != nil {
			return err
		}
		likely = s.rememberedTags(pull.Group, pull.From.Topic)
	}
	if subscribed && selector == own.selector {
		pull.Filter = own.filter
	} else if pull.Filter, err = parseSelector(selector); err != nil {
		return err
	}
	if likely.Equal(store.Filter{}) {
		likely = pull.Filter
	}

	switch {
	case browsing(pull.Group):
	case own.broadcastReader != "" && s.broker.GroupSettings(pull.Group).NoBroadcast:
		return remoting.Errorf(wire.NoPermission, "an administrator has forbidden group %s to broadcast", pull.Group)
	case own.broadcastReader != "":
		pull.Broadcast, pull.Offset = true, s.groups.broadcastOffset(p, &pull)
		// A broadcast consumer keeps its offsets to itself, so its pulls stand for them.
		s.broker.NoteProgress(store.Commit{Group: own.broadcastReader, Queue: pull.From, Offset: pull.Offset})
	case flag&wire.PullCommitOffset != 0 && consumed.Offset >= 0:
		consumed.Cohort = own.cohort
		s.broker.NoteProgress(consumed)
	}
	pull.Receiver = &pullReceiver{peer: p, who: who, ticket: request.Ticket(), from: pull.From, offset: pull.Offset, wanted: likely}
	members, group, cohort := s.groups, pull.Group, own.cohort
	return refusal(s.broker.PullCohort(pull, cohort, func() []store.CohortID { return members.before(group, cohort) }))
}

// rememberedTags are those that such a consumer most likely checks for.
func (s *Server) rememberedTags(group, topic string) (tags store.Filter) {
	if remembered, _ := s.broker.Selector(group, topic); remembered.Language == wire.ExpressionTag {
		tags, _ = remembered.Filter() // any text is a list of tags
	}
	return tags
}

// pullReceiver answers one pull.
type pullReceiver struct {
	*peer
	who    caller
	ticket remoting.Ticket
	from   store.QueueName
	offset store.Offset
	wanted store.Filter
}

// exporters write each reply's records straight into its frame.
var exporters = sync.Pool{New: func() any { return new(exporter) }}

func (r *pullReceiver) Receive(page *store.Page, err error) {
	if err = refusal(err); err == nil {
		err = r.reply(page)
	}
	if err != nil {
		r.Fail(r.ticket, err)
	}
}

func (r *pullReceiver) reply(page *store.Page) error {
	x, _ := exporters.Get().(*exporter)
	defer exporters.Put(x)
	s := r.State.server
	if err := r.who.Read(r.from.Topic); err != nil { // the right may have gone while the pull waited
		return err
	}
	if isRetryTopic(r.from.Topic) {
		for i := range page.Messages {
			if err := r.who.Copy(&page.Messages[i].Message); err != nil {
				return err
			}
		}
	}
	reply := remoting.BeginReply(x.records[:0], r.ticket, r.result(page), "")
	reply.Int("nextBeginOffset", int64(page.Next))
	reply.Int("minOffset", int64(page.Bounds.Min))
	reply.Int("maxOffset", int64(page.Bounds.Next))
	reply.Int("suggestWhichBrokerId", wire.MasterID)
	x.records, x.wanted = reply.BeginBody(), r.wanted
	frame, err := x.export(page.Messages, r.from, r.State.storeHost, s.opts.Cluster)
	if err != nil {
		return err
	}
	r.Queue(reply.EndBody(frame))
	r.Flush()
	return nil
}

func (r *pullReceiver) result(page *store.Page) remoting.Result {
	switch {
	case len(page.Messages) > 0:
		return remoting.Success
	case page.Reset || r.offset < page.Bounds.Min || r.offset > page.Bounds.Next:
		return wire.PullOffsetMoved
	case page.Next > r.offset:
		return wire.PullRetryImmediately
	default:
		return wire.PullNotFound
	}
}
