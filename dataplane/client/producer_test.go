package client_test

import (
	"context"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/client"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/transport"
)

// scripted is a one-queue broker whose answer to each send the test decides.
type scripted struct {
	config client.Config
	mu     sync.Mutex
	stored []string
}

func newScripted(t *testing.T, verdict func(request int) error) *scripted {
	type peer = remoting.Peer[struct{}]
	s, requests := &scripted{}, 0
	endpoint := remoting.NewEndpoint(env.System(), remoting.Options[struct{}]{})
	endpoint.HandleInline(func(p *peer, request *remoting.Command) error {
		p.Reply(request.Ticket(), wire.Route{
			Brokers: []wire.BrokerData{{Name: "b", Addrs: map[int64]string{wire.MasterID: p.LocalAddr().String()}}},
			Queues:  []wire.QueueData{{BrokerName: "b", Perm: wire.PermWrite, WriteQueues: 1}},
		}.Encode(true))
		return nil
	}, wire.GetRouteInfoByTopic)
	endpoint.Handle(remoting.Executor{}, func(p *peer, request *remoting.Command) (err error) {
		requests++
		if err := verdict(requests); err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		first := len(s.stored)
		for rest := request.Body; len(rest) > 0; {
			item := wire.BatchItem{Body: rest}
			if request.Code != wire.SendBatchMessage {
				rest = nil
			} else if rest, err = item.Decode(rest); err != nil {
				return err
			}
			s.stored = append(s.stored, string(item.Body))
		}
		p.Reply(request.Ticket(), nil, remoting.Int("queueOffset", first))
		return nil
	}, wire.SendMessageV2, wire.SendBatchMessage)

	server, err := transport.Listen(env.System(), transport.Options{Addrs: []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:0")}}, endpoint)
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, server.Close())
		endpoint.Close()
	})
	s.config = client.Config{Server: server.Addrs()[0].String(), RetryFor: time.Minute}
	return s
}

func (s *scripted) bodies() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stored
}

func message(body string) client.Message { return client.Message{Topic: "t", Body: []byte(body)} }

func TestRetriesKeepTheOrder(t *testing.T) {
	s := newScripted(t, func(request int) error {
		return []error{nil, remoting.Errorf(wire.ServiceNotAvailable, "busy"), remoting.ReasonOverloaded}[request%3]
	})
	p := client.NewProducer(s.config, client.ProducerOptions{})
	var want, confirmed []string
	for i := range 10_000 {
		want = append(want, strconv.Itoa(i))
		require.NoError(t, p.SendAsync(t.Context(), message(want[i]), func(r client.Receipt, err error) {
			if err == nil {
				confirmed = append(confirmed, strconv.FormatInt(r.Offset, 10))
			}
		}))
	}
	require.NoError(t, p.Close())
	require.Equal(t, want, s.bodies())
	require.Equal(t, want, confirmed)
	require.ErrorIs(t, p.SendAsync(t.Context(), message("late"), nil), client.ErrClosed)
}

func TestFullBufferPushesBack(t *testing.T) {
	release := make(chan struct{})
	s := newScripted(t, func(int) error { <-release; return nil })
	p := client.NewProducer(s.config, client.ProducerOptions{MaxBufferedBytes: 1})
	require.NoError(t, p.SendAsync(t.Context(), message("first"), nil))
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, p.SendAsync(ctx, message("no room"), nil), context.DeadlineExceeded)
	close(release)
	require.NoError(t, p.SendAsync(t.Context(), message("second"), nil))
	require.NoError(t, p.Close())
	require.Equal(t, []string{"first", "second"}, s.bodies())
}

func TestRefusalLeavesNoGapAndReachesClose(t *testing.T) {
	arrived, release := make(chan struct{}), make(chan struct{})
	s := newScripted(t, func(request int) error {
		if request > 1 {
			return nil
		}
		close(arrived)
		<-release
		return remoting.Errorf(wire.NoPermission, "denied")
	})
	p := client.NewProducer(s.config, client.ProducerOptions{})
	require.NoError(t, p.SendAsync(t.Context(), message("refused"), nil))
	<-arrived
	require.NoError(t, p.SendAsync(t.Context(), message("behind it"), nil))
	close(release)
	require.ErrorContains(t, p.Close(), "denied")
	require.Empty(t, s.bodies())
}

func TestInvalidMessagesNeedNoServer(t *testing.T) {
	p := client.NewProducer(client.Config{}, client.ProducerOptions{})
	body := []byte("x")
	for want, m := range map[string]client.Message{
		"the body is empty":    {},
		"the limit is 4194304": {Body: make([]byte, wire.MaxBodyBytes+1)},
		"contains a space":     {Body: body, Keys: []string{"two words"}},
		`"TAGS" contains`:      {Body: body, Tag: "a\x02DELAY\x011"},
		"the limit is 32255":   {Body: body, Properties: map[string]string{"k": strings.Repeat("v", 32255)}},
		"both Delay and":       {Body: body, Delay: time.Second, DeliverAt: time.Now()},
	} {
		require.ErrorContains(t, p.SendAsync(t.Context(), m, nil), want)
	}
}

func TestOneWaySendsHaveArrivedByClose(t *testing.T) {
	r := newRig(t)
	want := numbers(5000)
	for _, body := range want {
		require.NoError(t, r.producer.SendOneWay(t.Context(), message(body)))
	}
	require.NoError(t, r.producer.Close())
	r.expect(r.reader(client.ReaderOptions{FromStart: true}), want...)
}

func TestDelayedSendsComeLaterAndFailAlone(t *testing.T) {
	r := newRig(t)
	const delay = 300 * time.Millisecond
	due, want := time.Now().Add(delay), numbers(2000)
	var refusal error
	for i, body := range want {
		m := message(body)
		if m.OrderKey = "one batch"; i%2 == 0 {
			m.Delay = delay
		} else {
			m.DeliverAt = due
		}
		require.NoError(t, r.producer.SendAsync(t.Context(), m, nil))
		if i == 1000 {
			m.Delay = 3 * 365 * 24 * time.Hour
			require.NoError(t, r.producer.SendAsync(t.Context(), m, func(_ client.Receipt, err error) { refusal = err }))
		}
	}
	require.NoError(t, r.producer.Flush(t.Context()))
	require.ErrorContains(t, refusal, "result 13")

	reader := r.reader(client.ReaderOptions{FromStart: true})
	all := r.read(reader, 1)
	require.False(t, time.Now().Before(due))
	requireSame(t, want, r.bodies(append(all, r.read(reader, len(want)-len(all))...)))
}

func TestFlushWaitsForConfirmation(t *testing.T) {
	release := make(chan struct{})
	s := newScripted(t, func(int) error { <-release; return nil })
	p := client.NewProducer(s.config, client.ProducerOptions{})
	defer p.Close()
	require.NoError(t, p.SendAsync(t.Context(), message("a"), nil))
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, p.Flush(ctx), context.DeadlineExceeded)
	close(release)
	require.NoError(t, p.Flush(t.Context()))
	require.Equal(t, []string{"a"}, s.bodies())
}
