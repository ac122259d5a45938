package flows_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/flows"
	"github.com/millrace/millrace/dataplane/monitor/tree"
	"github.com/millrace/millrace/dataplane/protocol/cat"
	"github.com/millrace/millrace/dataplane/transport"
)

// rig is a running reporter, its broker, and the far end of its connection.
type rig struct {
	t        *testing.T
	clock    *clockwork.FakeClock
	registry *prometheus.Registry
	next     chan broker.Flows
	down     atomic.Bool
	monitor  net.Conn
	// batches has a line for each node under a root.
	batches chan string
	stop    func()
}

func (*rig) MeterFlows(bool) {}

func (r *rig) TakeFlows() (taken broker.Flows) {
	select {
	case taken = <-r.next:
	default:
	}
	return taken
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, clock: clockwork.NewFakeClock(), registry: prometheus.NewRegistry(), next: make(chan broker.Flows, 1), batches: make(chan string, 100_000)}
	reporter := flows.New(env.Env{Clock: r.clock, Metrics: r.registry}, flows.Options{Broker: r, Server: "n0", Dial: r.dial}, config.Flows{Monitor: "apm"})
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { reporter.Run(ctx) })
	r.stop = func() { cancel(); running.Wait() }
	t.Cleanup(r.stop)
	return r
}

func (r *rig) dial(_ context.Context, _, address string) (conn net.Conn, _ error) {
	if r.down.Load() || address != "apm:2280" {
		return nil, errors.New("refused")
	}
	conn, r.monitor = net.Pipe()
	go r.read(r.monitor)
	return conn, nil
}

func (r *rig) read(conn io.Reader) {
	framer, buf := transport.Framer{MaxFrameBytes: 8 << 20}, make([]byte, 1<<16)
	for n, err := conn.Read(buf); err == nil; n, err = conn.Read(buf) {
		_ = framer.Feed(buf[:n], func(payload []byte) error {
			var t tree.Tree
			err := cat.Decode(&t, payload, time.Time{}, nil)
			for _, node := range t.Nodes[1:] {
				r.batches <- fmt.Sprintf("%s %s %s", node.Type, node.Name, node.Data)
			}
			return err
		})
	}
}

// report returns once the reporter has dealt with the flows.
func (r *rig) report(f broker.Flows) {
	r.next <- f
	require.NoError(r.t, r.clock.BlockUntilContext(r.t.Context(), 1))
	r.clock.Advance(5 * time.Second)
	require.NoError(r.t, r.clock.BlockUntilContext(r.t.Context(), 1))
}

func (r *rig) expect(batches ...string) {
	r.t.Helper()
	for _, want := range batches {
		select {
		case got := <-r.batches:
			require.Equal(r.t, want, got)
		case <-time.After(30 * time.Second):
			require.FailNow(r.t, "no batch came", want)
		}
	}
}

func sends(topic string) broker.Flows {
	return broker.Flows{Sending: map[broker.Edge]*broker.Sending{{Topic: topic}: {Sent: 1}}}
}

func TestFailuresAreBookedWithTheNextAcks(t *testing.T) {
	r := newRig(t)
	consuming := func(c broker.Consuming) broker.Flows {
		return broker.Flows{Consuming: map[broker.Edge]*broker.Consuming{{Topic: "t", Client: "g"}: &c}}
	}
	r.report(consuming(broker.Consuming{Delivered: 9, Returned: 3}))
	r.report(consuming(broker.Consuming{Acked: 2, Timing: broker.Timing{TotalMillis: 30, ByMillis: map[int64]int64{20: 1, 10: 1}}}))
	r.report(consuming(broker.Consuming{Acked: 7}))
	r.expect("MQ.Deliver t:g @9;0", "MQ.Fail t:g @3;3", "MQ.Consume t:g @2;2;30;10,1|20,1", "MQ.Consume t:g @7;1;0;")
}

func TestFlowsWaitForAMonitorThatRestarts(t *testing.T) {
	r := newRig(t)
	r.report(sends("a"))
	r.expect("MQ.Send a @1;0;0;")
	r.down.Store(true)
	require.NoError(t, r.monitor.Close())
	r.report(sends("b"))
	r.report(sends("c"))
	r.down.Store(false)
	r.next <- sends("d")
	r.stop()
	r.expect("MQ.Send b @1;0;0;", "MQ.Send c @1;0;0;", "MQ.Send d @1;0;0;")
}

func TestALongOutageDropsTheOldestFlows(t *testing.T) {
	r := newRig(t)
	r.down.Store(true)
	for i := range 10 {
		r.report(sends(fmt.Sprint(i, strings.Repeat(".", 1<<20))))
	}
	r.down.Store(false)
	r.report(broker.Flows{})
	require.True(t, strings.HasPrefix(<-r.batches, "MQ.Send 3."))
	families, err := r.registry.Gather()
	require.NoError(t, err)
	require.Equal(t, "millrace_flows_dropped_trees_total", families[1].GetName())
	require.EqualValues(t, 3, families[1].GetMetric()[0].GetCounter().GetValue())
}
