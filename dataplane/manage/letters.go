package manage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/cluster"
	"github.com/millrace/millrace/dataplane/names"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/web/api"
)

// maxNamed bounds the refs or receipts of a request, and the messages of a pull.
const maxNamed = 1000

// letterTopics returns the topics that have dead letters. An empty name chooses all.
func letterTopics(site cluster.Site, group, subject string) []store.TopicCount {
	return slices.DeleteFunc(site.CountTopics(func(name string) bool {
		if !strings.HasPrefix(name, wire.DeadLetterPrefix) {
			return false
		}
		owner, of := ownerOf(name)
		return cmp.Or(group, owner) == owner && cmp.Or(subject, of) == of
	}), func(t store.TopicCount) bool { return t.Messages == 0 })
}

var letterQueueOrder = order[api.DeadLetterQueue]{"group", map[string]comparison[api.DeadLetterQueue]{
	"group": func(a, b *api.DeadLetterQueue) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Subject, b.Subject))
	},
	"subject":  by(func(q *api.DeadLetterQueue) string { return q.Subject }),
	"messages": by(func(q *api.DeadLetterQueue) int64 { return q.Messages }),
	"oldest":   byTime(func(q *api.DeadLetterQueue) time.Time { return q.Oldest }),
}}

// DeadLetterQueues lists the groups that have dead letters.
func (s *Service) DeadLetterQueues(ctx context.Context, who access.Caller, q api.ListQuery) (api.Page[api.DeadLetterQueue], error) {
	if err := cmp.Or(api.Deny(who.AnyBroker()), letterQueueOrder.check(&q)); err != nil {
		return api.Page[api.DeadLetterQueue]{}, err
	}
	parts, reach, err := s.listLetters.read(ctx, peer.None{})
	rows := fold(slices.Concat(parts...), func(q *api.DeadLetterQueue) [2]string { return [2]string{q.Group, q.Subject} }, func(sum, q *api.DeadLetterQueue) {
		if sum.Messages += q.Messages; q.Oldest.Before(sum.Oldest) {
			sum.Oldest = q.Oldest
		}
	})
	found := searching(q.Search)
	rows = slices.DeleteFunc(rows, func(q api.DeadLetterQueue) bool { return !who.SeesGroup(q.Group) || !found(q.Group, q.Subject) })
	return letterQueueOrder.page(rows, q, reach), err
}

func lettersHere(_ context.Context, site cluster.Site, _ peer.None) (queues []api.DeadLetterQueue, err error) {
	for _, t := range letterTopics(site, "", "") {
		oldest, err := site.EarliestStoredAt(store.QueueName{Topic: t.Name})
		if err != nil {
			return nil, err
		}
		q := api.DeadLetterQueue{Messages: t.Messages, Oldest: timeOf(oldest)}
		q.Group, q.Subject = ownerOf(t.Name)
		queues = append(queues, q)
	}
	return queues, nil
}

// DeadLetters lists those of a group's dead letters that the caller may read.
func (s *Service) DeadLetters(ctx context.Context, who access.Caller, q api.DeadLettersQuery) (api.Page[api.Message], error) {
	group := names.Canonical(q.Group)
	if err := cmp.Or(checkSeesGroup(who, group), letterOrder.check(&q.ListQuery)); err != nil || group == "" {
		return api.Page[api.Message]{}, cmp.Or(err, noGroup(group))
	}
	r := newScan(q.ListQuery, who.Administer() == nil)
	r.Group, r.Subject = group, names.Canonical(q.Subject)
	parts, reach, err := s.scan.read(ctx, r)
	return pageOf(who, parts, letterOrder, q.ListQuery, reach), err
}

type lettersRequest struct {
	Choice api.DeadLetterChoice
	Purge  bool
}

// Resend gives dead letters to their group again, with their failures forgotten.
func (s *Service) Resend(ctx context.Context, who access.Caller, c api.DeadLetterChoice) (api.Done, error) {
	return s.changeLetters(ctx, who, "resend dead letters", lettersRequest{Choice: c})
}

// Purge deletes dead letters.
func (s *Service) Purge(ctx context.Context, who access.Caller, c api.DeadLetterChoice) (api.Done, error) {
	return s.changeLetters(ctx, who, "purge dead letters", lettersRequest{Choice: c, Purge: true})
}

func (s *Service) changeLetters(ctx context.Context, who access.Caller, action string, r lettersRequest) (done api.Done, err error) {
	c := &r.Choice
	c.Group, c.Subject = names.Canonical(c.Group), names.Canonical(c.Subject)
	if err = api.Deny(who.AdministerGroup(c.Group)); err == nil && (c.Group == "" || c.All == (len(c.Refs) > 0) || len(c.Refs) > maxNamed) {
		err = invalid("name a group, and give either all or 1 to %d refs", maxNamed)
	}
	concerned := map[string]bool{}
	for _, ref := range c.Refs {
		_, broker, notRef := parseRef(ref)
		concerned[broker], err = true, cmp.Or(err, notRef)
	}
	if err != nil {
		return done, err
	}
	stops, err := s.stops(ctx)
	if err != nil {
		return done, err
	}
	counts, reach, err := s.takeLetters.each(ctx, slices.DeleteFunc(stops, func(stop cluster.Stop) bool { return !c.All && !concerned[stop.Name] }), r)
	for _, n := range counts {
		done.Messages += n
	}
	if done.Reach = reach; err == nil || done.Messages > 0 {
		s.Record(ctx, who, api.Change{Action: action, Group: c.Group, Topic: c.Subject, Detail: fmt.Sprintf("%d in all", done.Messages)})
	}
	return done, err
}

func takeLettersHere(ctx context.Context, site cluster.Site, r lettersRequest) (taken int64, err error) {
	if err := site.ConfirmLead(); err != nil {
		return 0, err
	}
	chosen := map[string][]store.Offset{}
	for _, ref := range r.Choice.Refs {
		if position, broker, _ := parseRef(ref); broker == site.Name {
			if m, err := lookUp(site, position); err == nil {
				chosen[m.Queue.Topic] = append(chosen[m.Queue.Topic], m.Offset)
			} else if statusOf(err) != http.StatusNotFound {
				return 0, err
			}
		}
	}
	for _, t := range letterTopics(site, r.Choice.Group, r.Choice.Subject) {
		var n int64
		switch {
		case !r.Choice.All:
			n, err = r.take(site, t.Name, chosen[t.Name])
		case r.Purge:
			n, err = site.PurgeAllLetters(t.Name)
		default:
			n, err = r.takeAll(ctx, site, t.Name)
		}
		if taken += n; err != nil {
			break
		}
	}
	return taken, err
}

func (r lettersRequest) take(site cluster.Site, topic string, offsets []store.Offset) (int64, error) {
	if r.Purge {
		n, err := site.PurgeLetters(topic, offsets)
		return int64(n), err
	}
	n, err := site.SendAgain(topic, wire.RetryPrefix+strings.TrimPrefix(topic, wire.DeadLetterPrefix), offsets)
	if errors.Is(err, store.ErrNoDeadLetter) {
		err = nil
	}
	return int64(n), err
}

// takeAll stops at those that were there when it began, since a letter may fail and come back meanwhile.
func (r lettersRequest) takeAll(ctx context.Context, site cluster.Site, topic string) (taken int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout-readTimeout)
	defer cancel()
	bounds, _ := site.Letters(topic)
	for from := bounds.Min; ctx.Err() == nil; {
		letters, err := site.DeadLetters(topic, from, maxNamed)
		var offsets []store.Offset
		for i := range letters {
			if from = letters[i].Offset + 1; from <= bounds.Next {
				offsets = append(offsets, letters[i].Offset)
			}
		}
		if err != nil || len(offsets) == 0 {
			return taken, err
		}
		n, err := r.take(site, topic, offsets)
		if taken += n; err != nil {
			return taken, err
		}
	}
	return taken, fmt.Errorf("%d were sent again, and asking again sends the rest: %w", taken, ctx.Err())
}
