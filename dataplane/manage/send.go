package manage

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/cluster"
	"github.com/millrace/millrace/dataplane/names"
	"github.com/millrace/millrace/dataplane/protocol/bridge"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/web/api"
)

// maxLabelBytes is for a tag, keys and properties together. It leaves RocketMQ's records room for the rest.
const maxLabelBytes = 30 << 10

type sendRequest struct {
	Topic   string
	Delay   time.Duration
	Message store.Message
}

// Send returns once a message is durable. It goes to this member's broker group, unless that does not take the topic.
func (s *Service) Send(ctx context.Context, who access.Caller, send api.Send) (sent api.Message, err error) {
	r := sendRequest{Topic: names.Canonical(send.Topic), Delay: time.Duration(send.Delay)}
	r.Message, err = messageOf(send)
	if err = cmp.Or(api.Deny(who.Send(r.Topic)), err); err != nil {
		return sent, err
	}
	r.Message.BornAt, r.Message.BornHost = s.env.Clock.Now().UnixMilli(), netip.AddrPortFrom(who.Address(), 0)
	stops, err := s.stops(ctx)
	for _, stop := range stops {
		if stop.Problem == "" {
			if sent, err = s.send.at(ctx, stop, r); api.StatusOf(err) != http.StatusMisdirectedRequest {
				return sent, err
			}
		}
	}
	return sent, api.Fail(http.StatusServiceUnavailable, err)
}

func messageOf(send api.Send) (store.Message, error) {
	var id [16]byte
	_, _ = rand.Read(id[:]) // never fails
	m := store.Message{ID: fmt.Appendf(nil, "%X", id), Body: send.Body}
	keys := strings.Join(send.Keys, " ")
	if send.Tag != "" {
		m.Tags = m.Tags.Append([]byte(send.Tag))
	}
	if keys != "" {
		m.Properties = m.Properties.Append([]byte(store.KeysProperty), []byte(keys))
	}
	for _, property := range send.Properties {
		name, value, paired := strings.Cut(property, "=")
		if !paired || name == "" || name == store.KeysProperty || bridge.Directive(name) {
			return m, invalid("property %.64q must be NAME=VALUE, with a name that is not one of RocketMQ's own", property)
		}
		m.Properties = m.Properties.Append([]byte(name), []byte(value))
	}
	switch {
	case len(strings.Fields(keys)) != len(send.Keys):
		return m, invalid("a key cannot be empty or have a space: repeat key for several")
	case len(m.Tags)+len(m.Properties) > maxLabelBytes || strings.ContainsAny(send.Tag+keys+strings.Join(send.Properties, ""), wire.PropertySeparators):
		return m, invalid("the tag, keys and properties may have %d bytes together, and neither byte 1 nor byte 2", maxLabelBytes)
	}
	return m, nil
}

// confirmation takes the outcomes of as many records as it has room for.
type confirmation chan store.Outcome

func (c confirmation) Confirm(_ uint64, outcome *store.Outcome) { c <- *outcome }
func (confirmation) Flush()                                     {}

func (s *Service) sendHere(_ context.Context, site cluster.Site, r sendRequest) (api.Message, error) {
	send := &store.Send{Topic: []byte(r.Topic), AnyQueue: true, Create: store.TopicSpec{Queues: newTopicQueues}, Messages: []store.Message{r.Message}}
	if r.Delay > 0 {
		send.DueAt = s.env.Clock.Now().Add(r.Delay).UnixMilli()
	}
	if err := checkUsable(site, r.Topic); err != nil {
		return api.Message{}, err
	}
	confirmed := make(confirmation, 1)
	if err := site.Send(send, confirmed, 0); err != nil {
		return api.Message{}, err
	}
	site.Flush()
	o := <-confirmed
	queue := store.QueueName{Topic: r.Topic, Queue: o.Queue}
	if r.Delay > 0 {
		return summarizeDelayed(site, &store.Delayed{Queue: queue, DueAt: send.DueAt, Message: r.Message}), o.Refusal
	}
	return summarize(site, &store.Found{Queue: queue, Stored: store.Stored{Message: r.Message, Offset: o.Offset, Position: o.Position}}), o.Refusal
}
