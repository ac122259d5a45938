package manage

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/cluster"
	"github.com/millrace/millrace/dataplane/names"
	"github.com/millrace/millrace/dataplane/protocol/bridge"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/web/api"
)

const previewBytes = 120

// A ref is POSITION@BROKER.
func refOf(site cluster.Site, position store.Position) string {
	return strconv.FormatUint(uint64(position), 10) + "@" + site.Name
}

func parseRef(ref string) (position store.Position, broker string, err error) {
	number, broker, _ := strings.Cut(ref, "@")
	n, err := strconv.ParseUint(number, 10, 64)
	if err != nil || broker == "" {
		return 0, "", invalid("%.160q is not a message's ref, which is such as 42@millrace", ref)
	}
	return store.Position(n), broker, nil
}

// mayRead lets a group's members and administrators see its copies of what they could read anyway.
func mayRead(who access.Caller, m *api.Message) error {
	err := who.Read(m.Topic)
	if !internal(m.Topic) || err == nil && strings.HasPrefix(m.Topic, wire.DeadLetterPrefix) {
		return api.Deny(err)
	}
	if group, _ := ownerOf(m.Topic); (err == nil || who.SeesGroup(group)) && who.Read(m.Origin) == nil {
		return nil
	}
	return api.Deny(cmp.Or(err, who.Read(m.Origin)))
}

// plain gives a QMQ message the body and properties that RocketMQ's consumers would see.
func plain(m store.Message) store.Message {
	if m.Paired {
		return bridge.ToRocketMQ(m, store.Filter{})
	}
	return m
}

func summarize(site cluster.Site, m *store.Found) api.Message {
	shown := plain(m.Message)
	s := api.Message{
		ID: string(bridge.AppendID(nil, &m.Stored)), Topic: m.Queue.Topic, Broker: site.Name, Queue: m.Queue.Queue, Offset: int64(m.Offset),
		Keys: strings.Fields(string(shown.Properties.Get(store.KeysProperty))), StoredAt: timeOf(m.StoredAt), Failures: int(m.Failures), Bytes: len(m.Body),
	}
	if m.Position != 0 {
		s.Ref = refOf(site, m.Position)
	}
	for tag := range m.Tags.All() {
		s.Tags = append(s.Tags, string(tag))
	}
	if internal(s.Topic) {
		_, subject := ownerOf(s.Topic)
		s.Origin = cmp.Or(subject, string(m.Properties.Get(wire.PropertyRetryTopic)))
	}
	end := min(len(shown.Body), previewBytes)
	for end > 0 && end < len(shown.Body) && !utf8.RuneStart(shown.Body[end]) {
		end--
	}
	if m.Compression == store.Uncompressed && utf8.Valid(shown.Body[:end]) {
		s.Preview = string(shown.Body[:end])
	}
	return s
}

func summarizeDelayed(site cluster.Site, d *store.Delayed) api.Message {
	s := summarize(site, &store.Found{Queue: d.Queue, Stored: store.Stored{Message: d.Message}})
	s.ID, s.DueAt = string(d.ID), timeOf(d.DueAt)
	return s
}

func contentOf(m store.Message) (c api.Content) {
	m = plain(m)
	body, err := bridge.Inflate(&m)
	if c.Compressed = err != nil; c.Compressed {
		body = m.Body
	}
	if utf8.Valid(body) {
		c.Body = string(body)
	} else {
		c.BodyBase64 = slices.Clone(body)
	}
	c.BornAt, c.Properties = timeOf(min(max(m.BornAt, 0), lastMillis)), map[string]string{}
	if m.BornHost.Addr().IsValid() {
		c.BornHost = m.BornHost.Addr().Unmap().String()
	}
	for name, value := range m.Properties.All() {
		c.Properties[string(name)] = string(value)
	}
	return c
}

// lastMillis ends the year 9999, after which JSON has no times. A producer's clock may say anything.
const lastMillis = 253402300799999

// Message returns one message, with what each group that the caller sees has done with it.
func (s *Service) Message(ctx context.Context, who access.Caller, ref api.MessageRef) (api.MessageDetail, error) {
	position, broker, err := parseRef(ref.Ref)
	if err = cmp.Or(api.Deny(who.Messaging()), err); err != nil {
		return api.MessageDetail{}, err
	}
	stops, err := s.stops(ctx)
	if err != nil {
		return api.MessageDetail{}, err
	}
	stop, err := named(stops, broker)
	if err != nil {
		return api.MessageDetail{}, err
	}
	d, err := s.readMessage.at(ctx, stop, position)
	if err == nil && mayRead(who, &d.Message) != nil {
		// The refusal would name its topic.
		err = noMessage()
	}
	if err != nil {
		return api.MessageDetail{}, err
	}
	all := who.AdministerTopic(d.Topic) == nil
	d.Fates = listed(slices.DeleteFunc(d.Fates, func(f api.Fate) bool { return !all && !who.SeesGroup(f.Group) }))
	return d, nil
}

func noMessage() error {
	return notFound("there is no such message that you may read: it may have expired, or been purged or sent again")
}

var states = [...]string{
	store.StageWaiting: api.FateWaiting, store.StageLeased: api.FateLeased, store.StageLapsed: api.FateRetrying,
	store.StageFiltered: api.FateFiltered, store.StageSkipped: api.FateSkipped, store.StagePassed: api.FateConsumed,
}

func lookUp(site cluster.Site, position store.Position) (m store.Found, err error) {
	if m.Queue, m.Stored, err = site.Lookup(position); errors.Is(err, store.ErrNoMessage) || err == nil && !site.Holds(&m) {
		err = noMessage()
	}
	return m, err
}

func (s *Service) messageHere(_ context.Context, site cluster.Site, position store.Position) (api.MessageDetail, error) {
	m, err := lookUp(site, position)
	if err != nil {
		return api.MessageDetail{}, err
	}
	d := api.MessageDetail{Message: summarize(site, &m), Content: contentOf(m.Message)}
	copies, err := s.copiesOf(site, &d.Message)
	for _, f := range site.Fates(&m) {
		fate := api.Fate{State: states[f.Stage], Consumer: f.Consumer, Until: timeOf(f.Until), Failures: int(f.Failures)}
		fate.Group, fate.Member = store.SplitReader(f.Reader)
		// A group that hands a message back goes on past it, and the latest copy tells the rest.
		if last, failed := copies[f.Reader]; failed && f.Stage == store.StagePassed {
			fate.State, fate.Until, fate.Failures, fate.Ref = last.State, last.Until, last.Failures, last.Ref
		}
		d.Fates = append(d.Fates, fate)
	}
	slices.SortFunc(d.Fates, func(a, b api.Fate) int { return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Member, b.Member)) })
	return d, err
}

// copiesOf returns the fate of each group's latest copy of a message.
func (s *Service) copiesOf(site cluster.Site, m *api.Message) (map[string]api.Fate, error) {
	origin, copies, readers := cmp.Or(m.Origin, m.Topic), map[string]api.Fate{}, map[string]string{}
	for _, group := range site.GroupsOf(m.Topic) {
		latest := store.Position(0)
		for _, owner := range []string{group, names.Pair(group, origin)} {
			readers[wire.RetryPrefix+owner] = group
			for _, prefix := range []string{wire.RetryPrefix, wire.DeadLetterPrefix} {
				found, err := site.Search(store.Search{Topic: prefix + owner, Key: m.ID, OnlyID: true, From: m.StoredAt.UnixMilli(), To: lastMillis})
				if err != nil {
					return nil, err
				}
				if len(found) > 0 && found[0].Position > latest && site.Holds(&found[0]) && summarize(site, &found[0]).Origin == origin {
					latest, copies[group] = found[0].Position, fateOfCopy(site, &found[0], group)
				}
			}
		}
	}
	left := scanMessages
	return copies, site.BrowseDelayed(s.env.Clock.Now().Add(-overdue).UnixMilli(), func(d *store.Delayed) bool {
		if group, ok := readers[d.Queue.Topic]; ok && string(d.ID) == m.ID {
			copies[group] = api.Fate{State: api.FateRetrying, Until: timeOf(d.DueAt), Failures: int(d.Failures)}
		}
		left--
		return left > 0
	})
}

// overdue is how far back timers are looked for. Before that there are mostly the tombstones of those that have fired.
const overdue = time.Minute

func fateOfCopy(site cluster.Site, m *store.Found, group string) api.Fate {
	fate := api.Fate{State: api.FateDead, Failures: int(m.Failures), Ref: refOf(site, m.Position)}
	if strings.HasPrefix(m.Queue.Topic, wire.RetryPrefix) {
		fate.State = api.FateRetrying
		for _, f := range site.Fates(m) {
			if f.Reader == group && (f.Stage == store.StagePassed || f.Stage == store.StageLeased) {
				fate.State, fate.Until = states[f.Stage], timeOf(f.Until)
			}
		}
	}
	return fate
}
