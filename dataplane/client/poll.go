package client

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// brokerPoll is how often a consumer looks at its route for broker groups that have come or gone.
const brokerPoll = time.Second

// followBrokers keeps two pollers at each broker group until the intake ends.
func (s *shift) followBrokers() {
	following := map[string]context.CancelFunc{}
	for live := true; live; live = s.cluster.sleep(s.intake, brokerPoll) {
		r, err := s.cluster.route(s.intake, s.retryTopic, false)
		if err != nil {
			if s.intake.Err() == nil && !mayPass(err) {
				s.fail(err)
			}
			continue
		}
		brokers := r.brokers()
		for broker, stop := range following {
			if !slices.Contains(brokers, broker) {
				stop()
				delete(following, broker)
			}
		}
		for _, broker := range brokers {
			if following[broker] == nil {
				following[broker] = s.startPollers(broker)
			}
		}
	}
}

func (s *shift) startPollers(broker string) context.CancelFunc {
	ctx, stop := context.WithCancel(s.intake)
	out := &outbox{shift: s, broker: broker}
	for _, topic := range []string{s.opts.Topic, s.retryTopic} {
		s.pollers.Go(func() { s.poll(ctx, Queue{Topic: topic, Broker: broker}, out) })
	}
	return stop
}

// poll pops from all queues of one topic at one broker group, until ctx ends.
func (s *shift) poll(ctx context.Context, from Queue, out *outbox) {
	defer s.noteHealth(from, nil)
	for delay := minRetryDelay; ; {
		out.awaitChanges(ctx)
		room := s.tray.awaitRoom(ctx)
		if room == 0 {
			return
		}
		switch err := s.pop(ctx, from, min(room, pullMessages), out); {
		case err == nil || foundNothing(err):
			s.noteHealth(from, nil)
			delay = minRetryDelay
		case ctx.Err() != nil:
		case mayPass(err) || isPaused(err):
			s.noteHealth(from, err)
			s.cluster.sleep(ctx, delay)
			delay = min(2*delay, maxRetryDelay)
		default:
			s.fail(err)
		}
	}
}

// pop does not abandon its call when ctx ends, since the reply may hold messages. It has the server answer.
func (s *shift) pop(ctx context.Context, from Queue, most int, out *outbox) error {
	return s.cluster.withBroker(ctx, s.via(from.Broker), false, func(p *peer) error {
		waiting, answered := context.WithCancel(s.work)
		defer answered()
		defer context.AfterFunc(ctx, func() { s.endPolls(waiting, p) })()
		reply, err := s.cluster.callPeer(waiting, p, s.popRequest(from, most, pullWait), pullWait)
		if err != nil {
			return err
		}
		fields := reply.Fields.Reader()
		g := &grant{outbox: out, token: fields.Int64("popTime"), takenAt: s.cluster.Clock.Now()}
		if fields.Err() != nil {
			return fields.Err()
		}
		batch, err := deliveries(from, s.topicAsGiven, reply.Body)
		held, leases := make([]lease, len(batch)), make([]*lease, len(batch))
		for i := range batch {
			held[i].Delivery, held[i].grant, leases[i] = &batch[i], g, &held[i]
		}
		s.accept(leases)
		return err
	})
}

// endPolls asks until ctx ends, since its first request may overtake the poll.
func (s *shift) endPolls(ctx context.Context, p *peer) {
	for live := true; live; live = s.cluster.sleep(ctx, 5*minRetryDelay) {
		_ = p.CallOneWay(&remoting.Command{Code: wire.EndPops}) // If this fails, so does the poll.
	}
}

func (c *Consumer) popRequest(from Queue, most int, wait time.Duration) *remoting.Command {
	const anyQueue = -1
	filter, start := c.opts.Filter, wire.PopFromVeryEnd
	if from.Topic == c.retryTopic { // which the group's topics share
		filter = SQL(fmt.Sprintf("%s = '%s'", wire.PropertyRetryTopic, strings.ReplaceAll(c.opts.Topic, "'", "''")))
	}
	if c.opts.FromStart || from.Topic == c.retryTopic {
		start = wire.PopFromStart
	}
	language, expression := filter.onWire()
	from.ID = anyQueue
	fields := append(from.fields(),
		remoting.String("consumerGroup", c.opts.Group),
		remoting.Int("maxMsgNums", most),
		remoting.Int("invisibleTime", c.opts.Lease.Milliseconds()),
		remoting.Int("pollTime", wait.Milliseconds()),
		remoting.Int("bornTime", c.cluster.Clock.Now().UnixMilli()),
		remoting.Int("initMode", start),
		remoting.String("expType", language),
		remoting.String("exp", expression),
	)
	if c.opts.MaxAttempts > 0 {
		fields = append(fields, remoting.Int("maxReconsumeTimes", c.opts.MaxAttempts-1))
	}
	return &remoting.Command{Code: wire.PopMessage, Fields: fields}
}
