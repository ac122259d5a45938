package broker_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/jonboulle/clockwork"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/replica"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

const (
	kib, mib, gib = 1 << 10, 1 << 20, 1 << 30
	// patience is real time, and only a failing test uses it up.
	patience = time.Minute

	logDir, checkpointDir = "broker/state/log", "broker/state/checkpoint"
)

// harness is a broker on a disk that can lose power, with a clock that only the test moves.
type harness struct {
	*broker.Host
	*broker.Broker
	t        *testing.T
	opts     broker.Options
	clock    *clockwork.FakeClock
	disk     *vfs.MemFS
	volume   vfs.DiskUsage
	registry *prometheus.Registry
	fault    atomic.Pointer[errorfs.InjectorFunc]
}

// newHarness allows the smallest disk, on which a segment has 1 MiB.
func newHarness(t *testing.T) *harness {
	return newHarnessWith(t, broker.Options{Retention: time.Hour, MaxDiskBytes: 64 * mib})
}

func newHarnessWith(t *testing.T, opts broker.Options) *harness {
	t.Parallel()
	h := &harness{t: t, opts: opts, clock: clockwork.NewFakeClockAt(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)), disk: vfs.NewCrashableMem()}
	h.setAvailable(8 * gib)
	h.start()
	t.Cleanup(func() { _ = h.stop() }) // some tests break the disk
	return h
}

// open is the only place that opens a broker.
func (h *harness) open() (err error) {
	h.registry = prometheus.NewRegistry()
	h.disk.TestingSetDiskUsage(h.volume)
	fs := errorfs.Wrap(h.disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if fault := h.fault.Load(); fault != nil {
			return (*fault)(op)
		}
		return nil
	}))
	var lone loneLeader
	h.opts.Observer, h.opts.Group = &lone, replica.Config{Name: "n0", Address: "127.0.0.1:0"}
	h.Host, err = broker.Start(env.Env{Clock: h.clock, FS: fs, Metrics: h.registry}, "broker", h.opts)
	h.Broker = lone.broker
	return err
}

type loneLeader struct{ broker *broker.Broker }

func (l *loneLeader) Lead(b *broker.Broker) { l.broker = b }
func (*loneLeader) Follow(peer.Member)      {}

func (h *harness) start() { require.NoError(h.t, h.open()) }

func (h *harness) stop() error {
	running := h.Host
	if h.Host = nil; running == nil {
		return nil
	}
	return running.Close()
}

func (h *harness) restartAfter(down time.Duration) {
	require.NoError(h.t, h.stop())
	h.clock.Advance(down)
	h.start()
}

// cutPower starts again with only what had been synced.
func (h *harness) cutPower() {
	survivor := h.disk.CrashClone(vfs.CrashCloneCfg{})
	_ = h.stop() // on the disk that is left behind
	h.disk = survivor
	h.fault.Store(nil)
	h.start()
}

func (h *harness) setAvailable(bytes uint64) {
	h.volume = vfs.DiskUsage{TotalBytes: 8 * gib, AvailBytes: bytes}
	h.disk.TestingSetDiskUsage(h.volume)
}

// onLog decides the result of every operation of one kind on the log's files.
func (h *harness) onLog(kind errorfs.OpKind, result func() error) {
	h.fault.Store(new(errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == kind && strings.HasPrefix(op.Path, logDir) {
			return result()
		}
		return nil
	})))
}

func (h *harness) segments() []string {
	names, err := h.disk.List(logDir)
	require.NoError(h.t, err)
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, ".wal") })
}

// await leaves the clock alone.
func (h *harness) await(what string, done func() bool) {
	h.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(time.Millisecond) {
		require.True(h.t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

// runUntil moves the clock a second at a time, while live keep up their heartbeats.
func (h *harness) runUntil(what string, done func() bool, live ...store.Subscribe) {
	h.t.Helper()
	h.await(what, func() bool {
		h.subscribe(live...)
		h.clock.Advance(time.Second)
		return done()
	})
}

// metric reads the series with that label value, or the only one.
func (h *harness) metric(name, label string) float64 {
	families, err := h.registry.Gather()
	require.NoError(h.t, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == "millrace_broker_"+name && (label == "" || m.GetLabel()[0].GetValue() == label) {
				return m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
	}
	return 0
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(patience):
		require.FailNow(t, "no answer came")
		panic("unreachable")
	}
}

type confirmation struct {
	store.Outcome
	ticket uint64
}

type confirmations chan confirmation

func (c confirmations) Confirm(ticket uint64, outcome *store.Outcome) {
	kept := confirmation{Outcome: *outcome, ticket: ticket}
	kept.FirstID = bytes.Clone(kept.FirstID)
	c <- kept
}

func (confirmations) Flush() {}

// settle returns the outcome of one write, wherever it was refused.
func (h *harness) settle(submit func(broker.Confirmer) error) store.Outcome {
	done := make(confirmations, 1)
	if err := submit(done); err != nil {
		return store.Outcome{Refusal: err}
	}
	h.Flush()
	return receive(h.t, done).Outcome
}

func queueOf(topic string) store.QueueName { return store.QueueName{Topic: topic} }

// sendOf makes its topic, with one queue.
func sendOf(topic string, bodies ...string) *store.Send {
	send := &store.Send{Topic: []byte(topic), Create: store.TopicSpec{Queues: 1}}
	for _, body := range bodies {
		send.Messages = append(send.Messages, store.Message{Body: []byte(body)})
	}
	return send
}

// numbered returns a body of that size that starts with n.
func numbered(n, size int) string { return fmt.Sprintf("%08d", n) + strings.Repeat(".", size-8) }

func (h *harness) try(send *store.Send) store.Outcome {
	return h.settle(func(c broker.Confirmer) error { return h.Send(send, c, 0) })
}

func (h *harness) send(send *store.Send) store.Outcome {
	h.t.Helper()
	outcome := h.try(send)
	require.NoError(h.t, outcome.Refusal)
	return outcome
}

func (h *harness) retry(r broker.Retry) error {
	return h.settle(func(c broker.Confirmer) error { return h.Retry(r, c, 0) }).Refusal
}

func (h *harness) tryCommit(group string, queue store.QueueName, offset store.Offset) error {
	return h.settle(func(c broker.Confirmer) error {
		return h.Commit(store.Commit{Group: group, Queue: queue, Offset: offset}, c, 0)
	}).Refusal
}

func (h *harness) commit(group, topic string, offset store.Offset) {
	h.t.Helper()
	require.NoError(h.t, h.tryCommit(group, queueOf(topic), offset))
}

func (h *harness) subscribe(subscriptions ...store.Subscribe) {
	require.NoError(h.t, h.Subscribe(subscriptions, nil))
}

func (h *harness) bounds(topic string) store.Bounds {
	bounds, err := h.Bounds(queueOf(topic))
	require.NoError(h.t, err)
	return bounds
}

func (h *harness) emptied(topic string) func() bool {
	return func() bool { b := h.bounds(topic); return b.Min == b.Next }
}

// answer is a pull's page, copied.
type answer struct {
	bodies []string
	next   store.Offset
	err    error
}

type receiver struct {
	answers   chan answer
	congested func() bool
}

func (r receiver) Congested() bool { return r.congested != nil && r.congested() }

func (r receiver) Receive(page *store.Page, err error) {
	a := answer{err: err}
	if err == nil {
		a.next = page.Next
		for _, m := range page.Messages {
			a.bodies = append(a.bodies, string(m.Body))
		}
	}
	r.answers <- a
}

func pullOf(topic string, offset store.Offset) broker.Pull {
	return broker.Pull{Group: "g", Query: store.Query{From: queueOf(topic), Offset: offset, MaxMessages: 1000, MaxBytes: mib}}
}

func (h *harness) startPull(p broker.Pull, congested func() bool) <-chan answer {
	answers := make(chan answer, 1)
	p.Receiver = receiver{answers, congested}
	require.NoError(h.t, h.Pull(p))
	return answers
}

func (h *harness) pull(p broker.Pull) answer { return receive(h.t, h.startPull(p, nil)) }

// park starts a long poll. An actor serves in order, so it has parked once a second pull is answered.
func (h *harness) park(p broker.Pull, wait time.Duration) <-chan answer {
	behind := p
	p.Wait = wait
	answers := h.startPull(p, nil)
	h.pull(behind)
	require.Empty(h.t, answers)
	return answers
}

// read returns all that a topic's first queue holds.
func (h *harness) read(topic string) (bodies []string) {
	for b := h.bounds(topic); b.Min < b.Next; {
		a := h.pull(pullOf(topic, b.Min))
		require.NoError(h.t, a.err)
		bodies, b.Min = append(bodies, a.bodies...), a.next
	}
	return bodies
}
