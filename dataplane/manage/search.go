package manage

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/cluster"
	"github.com/millrace/millrace/dataplane/names"
	"github.com/millrace/millrace/dataplane/web/api"
)

// What one broker group looks through for one list, and the most rows that it returns.
const scanMessages, scanBytes, maxRows = 50_000, 32 << 20, 10_000

// excerpt is a broker group's part in a list of messages.
type excerpt struct {
	Rows []api.Message
	// More counts the rows that are left out, and Truncated is set if there may be others yet.
	More      int
	Truncated bool
}

func byPlace(when func(*api.Message) time.Time) comparison[api.Message] {
	return func(a, b *api.Message) int {
		return cmp.Or(when(a).Compare(when(b)), cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.Topic, b.Topic), a.Queue-b.Queue, cmp.Compare(a.Offset, b.Offset))
	}
}

var (
	byStoring = map[string]comparison[api.Message]{"storedAt": byPlace(func(m *api.Message) time.Time {
		return cmp.Or(m.StoredAt, m.DueAt)
	})}
	messageOrder = order[api.Message]{"-storedAt", byStoring}
	letterOrder  = order[api.Message]{"storedAt", byStoring}
	delayOrder   = order[api.Message]{"dueAt", map[string]comparison[api.Message]{"dueAt": byTime(func(m *api.Message) time.Time { return m.DueAt })}}
)

func pageOf(who access.Caller, parts []excerpt, o order[api.Message], q api.ListQuery, reach api.Reach) api.Page[api.Message] {
	var all excerpt
	for _, part := range parts {
		all = excerpt{append(all.Rows, part.Rows...), all.More + part.More, all.Truncated || part.Truncated}
	}
	page := o.page(slices.DeleteFunc(all.Rows, func(m api.Message) bool { return mayRead(who, &m) != nil }), q, reach)
	page.Total, page.Truncated = page.Total+all.More, all.Truncated
	return page
}

// scanRequest goes through a topic, a group's dead letters, or the delayed messages.
type scanRequest struct {
	Topic, Group, Subject, Search string
	Delayed, NewestFirst          bool
	From, To                      int64
	// Rows is how many are wanted. With Counted, the rest are counted.
	Rows    int
	Counted bool
}

// newScan counts rows without fetching them only if the caller would see them all.
func newScan(q api.ListQuery, seesAll bool) scanRequest {
	r := scanRequest{Search: q.Search, NewestFirst: q.Sort == "-storedAt", To: lastMillis, Rows: maxRows}
	if seesAll && q.Search == "" && q.Page*q.PerPage <= maxRows && q.Sort != "-dueAt" {
		r.Rows, r.Counted = q.Page*q.PerPage, true
	}
	return r
}

// Messages finds messages by id, key or time. One that is found by id or key may be delayed.
func (s *Service) Messages(ctx context.Context, who access.Caller, q api.MessagesQuery) (api.Page[api.Message], error) {
	q.Topic, q.ID, q.Key = names.Canonical(q.Topic), strings.TrimSpace(q.ID), strings.TrimSpace(q.Key)
	err := cmp.Or(api.Deny(who.Messaging()), messageOrder.check(&q.ListQuery))
	switch {
	case err != nil:
	case q.Topic+q.ID+q.Key == "" || q.ID != "" && q.Key != "":
		err = invalid("give an id or a key, or a topic to go through by time")
	case q.Topic != "" && !internal(q.Topic):
		err = api.Deny(who.Read(q.Topic))
	case q.Topic != "":
		err = checkSeesTopic(who, q.Topic)
	}
	if err != nil {
		return api.Page[api.Message]{}, err
	}
	r := newScan(q.ListQuery, !internal(q.Topic) || who.Administer() == nil)
	if r.Topic, r.From = q.Topic, max(q.From.UnixMilli(), 0); !q.To.IsZero() {
		r.To = q.To.UnixMilli()
	}
	var parts []excerpt
	var reach api.Reach
	if q.ID+q.Key == "" {
		parts, reach, err = s.scan.read(ctx, r)
	} else {
		parts, reach, err = s.findAnywhere(ctx, findRequest{Scan: r, Key: q.ID + q.Key, OnlyID: q.ID != ""})
	}
	return pageOf(who, parts, messageOrder, q.ListQuery, reach), err
}

// Delays lists the messages that are not due yet, retries included.
func (s *Service) Delays(ctx context.Context, who access.Caller, q api.DelaysQuery) (api.Page[api.Message], error) {
	if err := cmp.Or(api.Deny(who.Messaging()), delayOrder.check(&q.ListQuery)); err != nil {
		return api.Page[api.Message]{}, err
	}
	r := newScan(q.ListQuery, who.Administer() == nil)
	r.Delayed, r.Topic, r.From = true, names.Canonical(q.Topic), max(q.From.UnixMilli(), 0)
	parts, reach, err := s.scan.read(ctx, r)
	return pageOf(who, parts, delayOrder, q.ListQuery, reach), err
}

// sieve is a scan under way.
type sieve struct {
	excerpt
	request         scanRequest
	text            []byte
	messages, bytes int
}

func newSieve(r scanRequest, shares int) *sieve {
	return &sieve{request: r, text: bytes.ToLower([]byte(r.Search)), messages: max(scanMessages/shares, 1), bytes: scanBytes / shares}
}

// spend reports whether the scan may go on to a message.
func (v *sieve) spend(m *store.Message) bool {
	v.Truncated = v.Truncated || v.messages <= 0 || v.bytes <= 0
	v.messages, v.bytes = v.messages-1, v.bytes-m.Size()
	return !v.Truncated
}

func (v *sieve) matches(topic string, m *store.Message) bool {
	return len(v.text) == 0 || slices.ContainsFunc([][]byte{m.ID, m.Tags, m.Properties, []byte(topic), m.Body}, func(field []byte) bool {
		return bytes.Contains(bytes.ToLower(field), v.text)
	})
}

// full reports whether there is no place for another row.
func (v *sieve) full() bool {
	full := len(v.Rows) >= v.request.Rows
	v.Truncated = v.Truncated || full && !v.request.Counted
	return full
}

func (s *Service) scanHere(_ context.Context, site cluster.Site, r scanRequest) (all excerpt, err error) {
	if r.Delayed {
		return scanDelayed(site, r, func(*store.Delayed) bool { return true })
	}
	var queues []store.QueueName
	if r.Group != "" {
		for _, t := range letterTopics(site, r.Group, r.Subject) {
			queues = append(queues, store.QueueName{Topic: t.Name})
		}
	} else if spec, exists := site.Topic(r.Topic); exists {
		for i := range spec.Queues {
			queues = append(queues, store.QueueName{Topic: r.Topic, Queue: i})
		}
	} else {
		return all, noTopic(r.Topic)
	}
	for _, queue := range queues {
		v := newSieve(r, len(queues))
		v.request.Rows = min(r.Rows, max(maxRows/len(queues), api.DefaultPerPage))
		v.request.Counted = r.Counted && v.request.Rows == r.Rows
		total, err := site.Browse(store.Browse{Queue: queue, From: r.From, To: r.To, NewestFirst: r.NewestFirst, Visit: func(m *store.Stored) bool {
			if v.full() || !v.spend(&m.Message) {
				return false
			}
			if v.matches("", &m.Message) {
				v.Rows = append(v.Rows, summarize(site, &store.Found{Queue: queue, Stored: *m}))
			}
			return true
		}})
		if err != nil {
			return excerpt{}, err
		}
		if all.Rows, all.Truncated = append(all.Rows, v.Rows...), all.Truncated || v.Truncated; r.Counted {
			all.More += max(int(total)-len(v.Rows), 0)
		}
	}
	return all, nil
}

func scanDelayed(site cluster.Site, r scanRequest, keep func(*store.Delayed) bool) (excerpt, error) {
	v := newSieve(r, 1)
	err := site.BrowseDelayed(r.From, func(d *store.Delayed) bool {
		switch {
		case !v.spend(&d.Message):
		case r.Topic != "" && d.Queue.Topic != r.Topic || !keep(d) || !v.matches(d.Queue.Topic, &d.Message):
		case !v.full():
			v.Rows = append(v.Rows, summarizeDelayed(site, d))
		case r.Counted:
			v.More++
		}
		return !v.Truncated
	})
	return v.excerpt, err
}

// findRequest looks in the index, or at a position.
type findRequest struct {
	Scan     scanRequest
	Key      string
	OnlyID   bool
	Position store.Position
	// Made is set if Key must be the id that the broker has made up for the message there.
	Made bool
}

// findAnywhere takes a key that the index does not know for a ref or an id that holds a position, if it looks like one.
func (s *Service) findAnywhere(ctx context.Context, r findRequest) ([]excerpt, api.Reach, error) {
	parts, reach, err := s.find.read(ctx, r)
	if err != nil || slices.ContainsFunc(parts, func(p excerpt) bool { return len(p.Rows) > 0 }) {
		return parts, reach, err
	}
	stops, err := s.stops(ctx)
	position, name, notRef := parseRef(r.Key)
	n, notHex := strconv.ParseUint(r.Key[max(len(r.Key)-16, 0):], 16, 64)
	switch id := r.Key; {
	case notRef == nil:
		r.Position, stops = position, slices.DeleteFunc(stops, func(stop cluster.Stop) bool { return stop.Name != name })
	case notHex != nil || len(id) != 32 && len(id) != 56:
	case id[len(id)-24:len(id)-20] == "0000": // an offset id: address, port and position
		r.Position = store.Position(n)
		stops = slices.DeleteFunc(stops, func(stop cluster.Stop) bool { return !couldHaveGiven(stop, id) })
	default:
		r.Position, r.Made = store.Position(n), true
	}
	if err != nil || r.Position == 0 {
		return parts, reach, err
	}
	parts, _, err = s.find.each(ctx, stops, r)
	return parts, reach, err
}

func couldHaveGiven(stop cluster.Stop, offsetID string) bool {
	address, err := netip.ParseAddrPort(stop.Address)
	return err != nil || strings.EqualFold(offsetID[:len(offsetID)-16], fmt.Sprintf("%x%08x", address.Addr().AsSlice(), address.Port()))
}

func (s *Service) findHere(_ context.Context, site cluster.Site, r findRequest) (all excerpt, err error) {
	if r.Position != 0 {
		if m, err := lookUp(site, r.Position); err == nil && (r.Scan.Topic == "" || r.Scan.Topic == m.Queue.Topic) {
			all.Rows = slices.DeleteFunc([]api.Message{summarize(site, &m)}, func(m api.Message) bool { return r.Made && m.ID != r.Key })
		} else if err != nil && statusOf(err) != http.StatusNotFound {
			return all, err
		}
		return all, nil
	}
	found, err := site.Search(store.Search{
		Topic: r.Scan.Topic, Key: r.Key, OnlyID: r.OnlyID, From: r.Scan.From, To: r.Scan.To - 1, MaxMessages: broker.MaxFoundMessages, MaxBytes: broker.MaxFoundBytes,
	})
	if err == nil && r.Scan.To == lastMillis {
		delayed := scanRequest{Topic: r.Scan.Topic, Search: r.Scan.Search, From: s.env.Clock.Now().Add(-overdue).UnixMilli(), Rows: broker.MaxFoundMessages}
		all, err = scanDelayed(site, delayed, func(d *store.Delayed) bool {
			keys := d.Properties.Get(store.KeysProperty)
			return string(d.ID) == r.Key || !r.OnlyID && bytes.Contains(keys, []byte(r.Key)) && slices.Contains(strings.Fields(string(keys)), r.Key)
		})
	}
	v := newSieve(r.Scan, 1)
	for i := range found {
		if m := &found[i]; site.Holds(m) && v.matches(m.Queue.Topic, &m.Message) {
			all.Rows = append(all.Rows, summarize(site, m))
		}
	}
	all.Truncated = all.Truncated || len(found) == broker.MaxFoundMessages
	return all, err
}
