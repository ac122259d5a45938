package remoting_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/transport"
	"github.com/millrace/millrace/dataplane/transport/transporttest"
)

type (
	peer    = remoting.Peer[int]
	options = remoting.Options[int]
)

// rig is an endpoint with one in-memory connection.
type rig struct {
	*remoting.Endpoint[int]
	t       *testing.T
	clock   *clockwork.FakeClock
	metrics *prometheus.Registry
	conn    *transporttest.Conn
	session transport.Session
	peer    *peer
}

func newRig(t *testing.T, opts options) *rig {
	r := &rig{t: t, clock: clockwork.NewFakeClock(), metrics: prometheus.NewRegistry(), conn: transporttest.NewConn()}
	opts.Opened = func(p *peer) { r.peer = p }
	r.Endpoint = remoting.NewEndpoint(env.Env{Clock: r.clock, Metrics: r.metrics}, opts)
	r.session = r.Open(r.conn)
	t.Cleanup(r.Close)
	return r
}

func (r *rig) request(code remoting.Code, t remoting.Ticket, body string) {
	frame := remoting.AppendRequest(nil, &remoting.Command{Code: code, Body: []byte(body)}, t)
	require.NoError(r.t, r.conn.Deliver(r.session, frame[4:]))
}

func (r *rig) only() *remoting.Command {
	sent := r.conn.Take()
	require.Len(r.t, sent, 1)
	return decode(r.t, sent[0])
}

func (r *rig) count(name, reason string) int {
	families, err := r.metrics.Gather()
	require.NoError(r.t, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == "millrace_remoting_"+name && (reason == "" || m.GetLabel()[0].GetValue() == reason) {
				return int(m.GetCounter().GetValue())
			}
		}
	}
	return 0
}

func echo(p *peer, request *remoting.Command) error {
	p.Reply(request.Ticket(), request.Body, remoting.Int("code", request.Code))
	return nil
}

func TestDefaultProcessor(t *testing.T) {
	r := newRig(t, options{})
	ticket := remoting.Ticket{Opaque: 9, Header: remoting.Binary}
	r.request(999, ticket, "")
	reply := r.only()
	require.Equal(t, remoting.NotSupported, reply.Result())
	require.Equal(t, ticket, reply.Ticket())

	r.request(999, remoting.Ticket{OneWay: true}, "")
	require.Empty(t, r.conn.Take())
	require.Equal(t, 2, r.count("refused_total", "unsupported"))

	r.HandleDefault(echo)
	r.request(999, ticket, "")
	require.NoError(t, r.only().Err())
}

func TestBinaryHeaderReachesAWideCode(t *testing.T) {
	r := newRig(t, options{})
	r.HandleInline(echo, 200050)
	r.request(200050, remoting.Ticket{Header: remoting.Binary}, "")
	require.Equal(t, "200050", fieldMap(r.only())["code"])
}

func TestMalformedCommandHasItsReason(t *testing.T) {
	r := newRig(t, options{})
	require.ErrorIs(t, r.conn.Deliver(r.session, []byte("garbage")), remoting.ReasonMalformed)
}

func TestInlinePathDoesNotAllocate(t *testing.T) {
	var out []byte
	r := newRig(t, options{Drained: func(p *peer) { p.State++ }})
	r.HandleInline(func(_ *peer, request *remoting.Command) error {
		fields := request.Fields.Reader()
		_, _, _ = fields.Bytes("b"), fields.Int64("g"), fields.BoolOr("m", false)
		out = appendSendReply(out[:0], request.Ticket())
		return fields.Err()
	}, 310)
	for _, original := range [][]byte{payload(remoting.JSON, sendHeader, "body"), binarySend()[4:]} {
		scratch := make([]byte, len(original))
		require.Zero(t, testing.AllocsPerRun(99, func() {
			copy(scratch, original)
			if err := r.session.Frame(scratch); err != nil {
				t.Error(err)
			}
			r.session.Drained()
		}))
	}
	require.Equal(t, 200, r.peer.State)
	require.Equal(t, 200, r.count("requests_total", "310"))
}

func TestFullExecutor(t *testing.T) {
	for name, test := range map[string]struct {
		limits remoting.Executor
		result remoting.Result
		reason transport.Reason
	}{
		"by length": {limits: remoting.Executor{QueueLength: 1}, result: remoting.SystemBusy},
		"by bytes":  {limits: remoting.Executor{QueueBytes: 9, WhenFull: 14}, result: 14},
		"closing":   {limits: remoting.Executor{QueueLength: 1, WhenFull: remoting.CloseConnection}, reason: remoting.ReasonOverloaded},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, options{})
			served, release := make(chan string, 3), make(chan struct{})
			r.Handle(test.limits, func(_ *peer, request *remoting.Command) error {
				served <- string(request.Body)
				<-release
				return nil
			}, 1)
			r.request(1, remoting.Ticket{}, "first")
			require.Equal(t, "first", <-served)
			r.request(1, remoting.Ticket{}, "second")
			r.request(1, remoting.Ticket{}, "third")
			close(release)
			r.Close()

			require.Equal(t, "second", <-served)
			require.Empty(t, served)
			require.Equal(t, test.reason, r.conn.Reason())
			if test.reason == "" {
				require.Equal(t, test.result, r.only().Result())
			}
			require.Equal(t, 1, r.count("refused_total", "executor_full"))
		})
	}
}

func TestExecutorSurvivesAPanic(t *testing.T) {
	r := newRig(t, options{})
	served := 0
	r.Handle(remoting.Executor{}, func(*peer, *remoting.Command) error { served++; panic("on request") }, 1)
	r.request(1, remoting.Ticket{}, "")
	r.request(1, remoting.Ticket{}, "")
	r.Close()
	require.Equal(t, 2, served)
	require.Equal(t, transport.ReasonPanic, r.conn.Reason())
}

func TestServeHooks(t *testing.T) {
	var outcomes []error
	denied := remoting.Errorf(16, "denied")
	r := newRig(t, options{ServeHooks: []remoting.Hook[int]{
		{Before: func(_ *peer, request *remoting.Command) error {
			if len(request.Body) == 0 {
				return denied
			}
			return nil
		}},
		{After: func(_ *peer, _, _ *remoting.Command, err error) { outcomes = append(outcomes, err) }},
	}})
	broken := errors.New("broken")
	r.HandleInline(func(*peer, *remoting.Command) error { return broken }, 1)
	r.request(1, remoting.Ticket{}, "")
	require.Equal(t, denied, r.only().Err())
	r.request(1, remoting.Ticket{}, "key")
	require.Equal(t, remoting.Errorf(remoting.SystemError, "broken"), r.only().Err())
	require.Equal(t, []error{denied, broken}, outcomes)
}

func TestAsyncCallsEndExactlyOnce(t *testing.T) {
	r := newRig(t, options{MaxAsyncCalls: 2})
	outcomes := make(chan error, 4)
	call := func(timeout time.Duration) error {
		return r.peer.CallAsync(&remoting.Command{Code: 1}, timeout, func(_ *remoting.Command, err error) { outcomes <- err })
	}
	require.NoError(t, call(time.Second))
	late := r.only().Ticket()
	require.NoError(t, call(time.Hour))
	require.ErrorIs(t, call(time.Hour), remoting.ErrTooManyCalls)

	r.clock.Advance(time.Minute)
	require.ErrorIs(t, <-outcomes, remoting.ErrTimeout)
	require.NoError(t, r.conn.Deliver(r.session, appendSendReply(nil, late)[4:]))
	require.Equal(t, 1, r.count("stray_replies_total", ""))

	require.NoError(t, call(time.Hour))
	r.session.Closed(transport.ReasonPeer)
	require.ErrorIs(t, <-outcomes, remoting.ErrClosed)
	require.ErrorIs(t, <-outcomes, remoting.ErrClosed)
	require.ErrorIs(t, call(time.Hour), remoting.ErrClosed)
	require.Empty(t, outcomes)
}

func TestOneWayCallsAreLimitedWhileCongested(t *testing.T) {
	r := newRig(t, options{MaxOneWayCalls: 1})
	notice := &remoting.Command{Code: 40}
	r.conn.SetCongested(true)
	require.NoError(t, r.peer.CallOneWay(notice))
	require.ErrorIs(t, r.peer.CallOneWay(notice), remoting.ErrTooManyCalls)
	require.True(t, r.only().Ticket().OneWay)
	r.conn.SetCongested(false)
	require.NoError(t, r.peer.CallOneWay(notice))
}

func TestCallIsCancelledOrRefused(t *testing.T) {
	r := newRig(t, options{})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := r.peer.Call(ctx, &remoting.Command{Code: 1}, time.Hour)
	require.ErrorIs(t, err, context.Canceled)
	_, err = r.peer.Call(t.Context(), &remoting.Command{Body: make([]byte, remoting.MaxFrameBytes)}, time.Hour)
	require.ErrorIs(t, err, remoting.ErrTooLarge)
}

func TestCallsGoBothWaysOverTCP(t *testing.T) {
	closed := make(chan transport.Reason, 1)
	server := remoting.NewEndpoint(env.System(), options{Closed: func(_ *peer, reason transport.Reason) { closed <- reason }})
	defer server.Close()
	server.Handle(remoting.Executor{}, func(p *peer, request *remoting.Command) error {
		answer, err := p.Call(t.Context(), &remoting.Command{Code: 2, Body: request.Body}, time.Minute)
		if err == nil {
			p.Reply(request.Ticket(), answer.Body, request.Fields...)
		}
		return err
	}, 1)
	listener, err := transport.Listen(env.System(), transport.Options{Addrs: []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:0")}}, server)
	require.NoError(t, err)
	defer listener.Close()

	var seen remoting.Result = -1
	client := remoting.NewEndpoint(env.System(), options{CallHooks: []remoting.Hook[int]{{
		Before: func(_ *peer, request *remoting.Command) error {
			request.Fields = append(request.Fields, remoting.String("Signature", "signed"))
			return nil
		},
		After: func(_ *peer, _, reply *remoting.Command, _ error) { seen = reply.Result() },
	}}})
	client.HandleInline(echo, 2)
	p, err := client.Dial(t.Context(), new(net.Dialer).DialContext, listener.Addrs()[0].String())
	require.NoError(t, err)

	body := make([]byte, 5<<20)
	reply, err := p.Call(t.Context(), &remoting.Command{Code: 1, Body: body}, time.Minute)
	require.NoError(t, err)
	require.Equal(t, map[string]string{"Signature": "signed"}, fieldMap(reply))
	require.Len(t, reply.Body, len(body))
	require.Equal(t, remoting.Success, seen)

	p.Close(transport.ReasonShutdown)
	<-p.Done()
	require.Equal(t, transport.ReasonPeer, <-closed)
}

func TestWorkersKeepAConnectionsOrderIfAsked(t *testing.T) {
	r := newRig(t, options{})
	var want, got []string
	r.Handle(remoting.Executor{Workers: 8, PerConnection: true}, func(_ *peer, request *remoting.Command) error {
		runtime.Gosched()
		got = append(got, string(request.Body))
		return nil
	}, 1)
	for i := range 200 {
		want = append(want, strconv.Itoa(i))
		r.request(1, remoting.Ticket{}, want[i])
	}
	r.Settle()
	require.Equal(t, want, got)
}
