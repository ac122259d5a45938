// Package flows reports a broker's traffic to a monitor, as any CAT client would. The broker
// only adds to counters, and one goroutine here takes them, so no monitor can hold a message up.
package flows

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
)

const (
	// maxBacklogBytes of frames wait for a monitor that is down. Past that the oldest are dropped.
	maxBacklogBytes = 8 << 20
	// sendTimeout bounds one round's dialling and writing, and lastTimeout that of the round at a stop.
	sendTimeout = 3 * time.Second
	lastTimeout = 500 * time.Millisecond
)

// Broker is what broker.Host is to a Reporter.
type Broker interface {
	MeterFlows(on bool)
	TakeFlows() broker.Flows
}

// Options configure a Reporter.
type Options struct {
	Broker Broker
	// Server is the machine in the reports.
	Server string
	// Local takes the frames when no other monitor is named. It may be nil, and may block.
	Local func(frame []byte) error
	// Dial, if set, replaces the dialler.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Reporter sends a broker's flows. Any goroutine may call Configure.
type Reporter struct {
	env        env.Env
	opts       Options
	settings   atomic.Pointer[config.Flows]
	configured chan struct{}

	sent, dropped prometheus.Counter
	waiting       prometheus.Gauge

	// These belong to Run.
	composer     composer
	link         link
	backlog      [][]byte
	backlogBytes int
	failing      bool
}

// New returns a reporter, and has the broker begin to count.
func New(e env.Env, opts Options, settings config.Flows) *Reporter {
	if opts.Dial == nil {
		opts.Dial = new(net.Dialer).DialContext
	}
	f := promauto.With(e.Metrics)
	r := &Reporter{
		env: e, opts: opts, configured: make(chan struct{}, 1), link: link{dial: opts.Dial}, composer: composer{waiting: map[broker.Edge]failures{}},
		sent:    f.NewCounter(prometheus.CounterOpts{Name: "millrace_flows_sent_trees_total", Help: "Trees of message flows handed to the monitor."}),
		dropped: f.NewCounter(prometheus.CounterOpts{Name: "millrace_flows_dropped_trees_total", Help: "Trees dropped because the monitor was down for too long."}),
		waiting: f.NewGauge(prometheus.GaugeOpts{Name: "millrace_flows_backlog_bytes", Help: "Trees that wait for the monitor."}),
	}
	r.apply(settings)
	return r
}

func (r *Reporter) apply(settings config.Flows) {
	r.settings.Store(new(settings.WithDefaults()))
	r.opts.Broker.MeterFlows(settings.Monitor != "" || r.opts.Local != nil)
}

// Configure applies valid settings.
func (r *Reporter) Configure(settings config.Flows) {
	r.apply(settings)
	select {
	case r.configured <- struct{}{}:
	default:
	}
}

// Run reports at each interval, and once more when ctx ends.
func (r *Reporter) Run(ctx context.Context) {
	defer r.link.close()
	for ctx.Err() == nil {
		timer := r.env.Clock.NewTimer(r.settings.Load().Interval)
		select {
		case <-timer.Chan():
			r.report(ctx, sendTimeout)
		case <-r.configured:
		case <-ctx.Done():
		}
		timer.Stop()
	}
	r.report(context.WithoutCancel(ctx), lastTimeout)
}

func (r *Reporter) report(ctx context.Context, timeout time.Duration) {
	settings := r.settings.Load()
	for _, frame := range r.composer.compose(r.opts.Broker.TakeFlows(), settings.Domain, r.opts.Server, r.env.Clock.Now()) {
		r.backlog, r.backlogBytes = append(r.backlog, frame), r.backlogBytes+len(frame)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	r.link.check(settings.Monitor)
	var err error
	for len(r.backlog) > 0 && err == nil {
		if settings.Monitor != "" {
			err = r.link.send(ctx, r.backlog[0])
		} else if r.opts.Local != nil {
			err = r.opts.Local(r.backlog[0])
		}
		if err == nil {
			r.pop(r.sent)
		}
	}
	for r.backlogBytes > maxBacklogBytes {
		r.pop(r.dropped)
	}
	r.waiting.Set(float64(r.backlogBytes))
	if err != nil && !r.failing {
		r.env.Log.Info("The monitor does not take the message flows, so they wait", "monitor", settings.Monitor, "cause", err.Error())
	}
	r.failing = err != nil
}

func (r *Reporter) pop(as prometheus.Counter) {
	as.Inc()
	r.backlogBytes -= len(r.backlog[0])
	r.backlog[0], r.backlog = nil, r.backlog[1:]
}
