package manage

import (
	"cmp"
	"context"
	"errors"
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
	"github.com/millrace/millrace/dataplane/protocol/rocketmq"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/web/api"
)

const (
	defaultHold = api.Duration(30 * time.Second)
	maxWait     = api.Duration(25 * time.Second)
	// roundWait is how long a pull waits at one broker group before it looks at the others, and at the group's retries, again.
	roundWait = 250 * time.Millisecond
)

// receipt names a lease. Its text is QUEUE.OFFSET.LEASED.SOURCE@BROKER, where SOURCE is 1 for the group's retries.
type receipt struct {
	Place    store.Place
	LeasedAt int64
	Source   int
	Broker   string
}

const receiptFormat = "%d.%d.%d.%d@%s"

func (r *receipt) parse(text string) bool {
	text, broker, _ := strings.Cut(text, "@")
	var numbers []int64
	for field := range strings.SplitSeq(text, ".") {
		n, err := strconv.ParseInt(field, 10, 64)
		if numbers = append(numbers, n); err != nil {
			return false
		}
	}
	if len(numbers) != 4 || numbers[3]&^1 != 0 {
		return false
	}
	*r = receipt{store.Place{Queue: int(numbers[0]), Offset: store.Offset(numbers[1])}, numbers[2], int(numbers[3]), broker}
	return true
}

func sourcesOf(topic, group string) [2]string { return [2]string{topic, wire.RetryPrefix + group} }

func checkConsumer(who access.Caller, topic, group string) error {
	if err := who.Consume(topic, group); err != nil {
		return api.Deny(err)
	}
	return api.Fail(http.StatusBadRequest, rocketmq.CheckGroup(group))
}

// Pull leases messages from one broker group, taking them in turn. Dead letters that were sent again come first.
func (s *Service) Pull(ctx context.Context, who access.Caller, p api.Pull) (api.Pulled, error) {
	p.Topic, p.Group, p.Hold = names.Canonical(p.Topic), names.Canonical(p.Group), cmp.Or(p.Hold, defaultHold)
	err := checkConsumer(who, p.Topic, p.Group)
	switch {
	case err != nil:
		return api.Pulled{}, err
	case p.Max < 0 || p.Max > maxNamed || p.Wait > maxWait || time.Duration(p.Hold) > broker.MaxHold || time.Duration(p.Hold) < time.Millisecond:
		return api.Pulled{}, invalid("max may be %d, wait %s and hold 24h at most", maxNamed, time.Duration(maxWait))
	case !slices.Contains([]string{"", "earliest", "latest"}, p.Start):
		return api.Pulled{}, invalid("start is %.64q, and must be earliest or latest", p.Start)
	}
	until := s.env.Clock.Now().Add(time.Duration(p.Wait))
	for p.Wait = 0; ; p.Wait = api.Duration(min(s.env.Clock.Until(until), roundWait)) {
		pulled, err := s.pullRound(ctx, p)
		if err != nil || len(pulled.Messages) > 0 || !s.env.Clock.Now().Before(until) {
			return pulled, err
		}
	}
}

// pullRound waits only at the first broker group that it asks.
func (s *Service) pullRound(ctx context.Context, p api.Pull) (pulled api.Pulled, err error) {
	stops, err := s.stops(ctx)
	first := int(s.turn.Add(1))
	for i := 0; i < len(stops) && len(pulled.Messages) == 0; i++ {
		stop := stops[(first+i)%len(stops)]
		if pulled.Messages, err = s.lease.at(ctx, stop, p); err == nil {
			p.Wait = 0
		} else if pulled.Missing = append(pulled.Missing, api.Missing{Broker: stop.Name, Cause: err.Error()}); api.StatusOf(err) < http.StatusInternalServerError {
			return pulled, err
		}
	}
	if pulled.Messages = listed(pulled.Messages); len(pulled.Missing) < len(stops) {
		err = nil
	}
	return pulled, err
}

func leaseHere(ctx context.Context, site cluster.Site, p api.Pull) ([]api.Delivery, error) {
	filter, err := store.Selector{Expression: p.Filter}.Filter()
	if err = cmp.Or(checkUsable(site, p.Topic), api.Fail(http.StatusBadRequest, err)); err != nil {
		return nil, err
	}
	if info, _ := site.TopicInfo(p.Topic); !info.Settings.NoConsume {
		if messages, err := leaseRetries(ctx, site, p); len(messages) > 0 || err != nil && !errors.Is(err, store.ErrTooManyFilters) {
			return messages, err
		}
	}
	want := store.Want{Topic: p.Topic, Filter: filter, Start: store.StartEarliest}
	if p.Start == "latest" {
		want.Start = store.StartEnd
	}
	return leaseFrom(ctx, site, p, want)
}

// leaseRetries asks even before the group has a retry topic. A filter counts only from its first
// pull, so the pulls of the group's other topics would otherwise pass this one's letters over.
func leaseRetries(ctx context.Context, site cluster.Site, p api.Pull) ([]api.Delivery, error) {
	want := store.Want{Topic: wire.RetryPrefix + p.Group, Start: store.StartEarliest}
	var err error
	if want.Filter, err = store.Where(fmt.Sprintf("%s = '%s'", wire.PropertyRetryTopic, strings.ReplaceAll(p.Topic, "'", "''"))); err != nil {
		return nil, err
	}
	p.Wait = 0
	return leaseFrom(ctx, site, p, want)
}

func leaseFrom(ctx context.Context, site cluster.Site, p api.Pull, want store.Want) ([]api.Delivery, error) {
	want.Group, want.MaxMessages, want.MaxBytes, want.HoldMillis = p.Group, p.Max, broker.MaxPullBytes, time.Duration(p.Hold).Milliseconds()
	r := &receiver{site: site, topic: want.Topic, abandoned: ctx.Done(), done: make(chan struct{})}
	err := site.Lease(broker.Lease{Want: want, Wait: time.Duration(p.Wait), Receiver: r, Bury: func(m *store.Leased) (broker.Retry, bool) {
		return rocketmq.Bury(site.Broker, store.Reading{Topic: want.Topic, Group: want.Group}, -1, netip.AddrPortFrom(netip.IPv4Unspecified(), 0), m)
	}})
	if err != nil {
		return nil, err
	}
	select {
	case <-r.done:
		return r.messages, r.err
	case <-ctx.Done():
		return nil, ctx.Err() // whatever is leased meanwhile comes again
	}
}

// receiver has messages and err once done is closed.
type receiver struct {
	site      cluster.Site
	topic     string
	abandoned <-chan struct{}
	done      chan struct{}
	messages  []api.Delivery
	err       error
}

func (*receiver) Congested() bool { return false }

func (r *receiver) Gone() bool {
	select {
	case <-r.abandoned:
		return true
	default:
		return false
	}
}

// Receive leaves to the end of their leases any that would take the inflated bodies past a bound.
func (r *receiver) Receive(d *store.Delivery, err error) {
	defer close(r.done)
	if r.err = err; err != nil {
		return
	}
	source, room := 0, scanBytes/2
	r.messages = make([]api.Delivery, 0, len(d.Messages))
	if internal(r.topic) {
		source = 1
	}
	for i := 0; i < len(d.Messages) && room > 0; i++ {
		m := &d.Messages[i]
		delivery := api.Delivery{
			Receipt: fmt.Sprintf(receiptFormat, m.Queue, m.Offset, d.LeasedAt, source, r.site.Name),
			Message: summarize(r.site, &store.Found{Queue: store.QueueName{Topic: r.topic, Queue: m.Queue}, Stored: m.Stored}), Content: contentOf(m.Message),
		}
		delivery.Preview = ""
		r.messages, room = append(r.messages, delivery), room-len(delivery.Body)-len(delivery.BodyBase64)
	}
}

// settleRequest acknowledges leases, or with Extend sets when they end.
type settleRequest struct {
	Topic, Group string
	Receipts     []receipt
	Extend       bool
	Hold         time.Duration
}

// Ack returns once acknowledgements are durable. One that is late or repeated does no harm.
func (s *Service) Ack(ctx context.Context, who access.Caller, a api.Ack) (api.Done, error) {
	return s.settleAll(ctx, who, a, settleRequest{})
}

// Extend changes when leases end. It fails if a message has been acknowledged, or has gone to another consumer.
func (s *Service) Extend(ctx context.Context, who access.Caller, e api.Extend) (api.Done, error) {
	return s.settleAll(ctx, who, e.Ack, settleRequest{Extend: true, Hold: time.Duration(e.Hold)})
}

func (s *Service) settleAll(ctx context.Context, who access.Caller, a api.Ack, r settleRequest) (done api.Done, err error) {
	r.Topic, r.Group = names.Canonical(a.Topic), names.Canonical(a.Group)
	if err := checkConsumer(who, r.Topic, r.Group); err != nil {
		return done, err
	}
	if len(a.Receipts) == 0 || len(a.Receipts) > maxNamed || r.Hold > broker.MaxHold {
		return done, invalid("give 1 to %d receipts, and no hold of over 24h", maxNamed)
	}
	stops, err := s.stops(ctx)
	if err != nil {
		return done, err
	}
	concerned := map[string]bool{}
	r.Receipts = make([]receipt, len(a.Receipts))
	for i, text := range a.Receipts {
		c := &r.Receipts[i]
		if !c.parse(text) || !slices.ContainsFunc(stops, func(stop cluster.Stop) bool { return stop.Name == c.Broker }) {
			return done, invalid("%.200q is not a receipt from a pull", text)
		}
		concerned[c.Broker] = true
	}
	counts, reach, err := s.settle.each(ctx, slices.DeleteFunc(stops, func(stop cluster.Stop) bool { return !concerned[stop.Name] }), r)
	for _, n := range counts {
		done.Messages += n
	}
	if err == nil && len(reach.Missing) > 0 {
		err = api.Fail(http.StatusServiceUnavailable, errors.New(reach.Missing[0].Cause))
	}
	return done, err
}

func settleHere(_ context.Context, site cluster.Site, r settleRequest) (settled int64, err error) {
	own, sources := slices.DeleteFunc(slices.Clone(r.Receipts), func(c receipt) bool { return c.Broker != site.Name }), sourcesOf(r.Topic, r.Group)
	if r.Extend {
		return extendHere(site, r, own)
	}
	var acks store.Acks
	for _, c := range own {
		if len(acks) == 0 || acks[len(acks)-1].Topic != sources[c.Source] {
			acks = append(acks, store.Ack{Topic: sources[c.Source], Group: r.Group})
		}
		acks[len(acks)-1].Places = append(acks[len(acks)-1].Places, c.Place)
	}
	confirmed := make(confirmation, 1)
	if err := site.Ack(acks, confirmed, 0); err != nil {
		return 0, err
	}
	site.Flush()
	if err := (<-confirmed).Refusal; err != nil {
		return 0, err
	}
	return int64(len(own)), nil
}

func extendHere(site cluster.Site, r settleRequest, own []receipt) (extended int64, err error) {
	confirmed, submitted := make(confirmation, len(own)), 0
	for _, c := range own {
		extend := store.Extend{Topic: sourcesOf(r.Topic, r.Group)[c.Source], Group: r.Group, Place: c.Place, LeasedAt: c.LeasedAt, HoldMillis: r.Hold.Milliseconds()}
		if err = site.Extend(extend, confirmed, 0); err != nil {
			break
		}
		submitted++
	}
	site.Flush()
	for range submitted {
		refusal := (<-confirmed).Refusal
		if err = cmp.Or(err, refusal); refusal == nil {
			extended++
		}
	}
	return extended, err
}
