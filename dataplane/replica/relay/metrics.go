package relay

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

var causeLabels = map[error]string{errNoLeader: "no_leader", errStopping: "stopping", errFull: "full"}

type metrics struct {
	resent, failedDials prometheus.Counter
	refused             *prometheus.CounterVec
}

func newMetrics(r *Relay) *metrics {
	with := promauto.With(r.env.Metrics)
	opts := func(name, help string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Name: "millrace_relay_" + name, Help: help, ConstLabels: prometheus.Labels{"protocol": r.opts.Name}}
	}
	gauge := func(name, help string, value *atomic.Int64) {
		with.NewGaugeFunc(prometheus.GaugeOpts(opts(name, help)), func() float64 { return float64(value.Load()) })
	}
	gauge("held_requests", "Requests that wait for a leader.", &r.held)
	gauge("request_bytes", "Memory held by unanswered requests.", &r.requestBytes)
	gauge("greeting_bytes", "Memory held by the heartbeats kept for the next leader.", &r.greetingBytes)
	gauge("guest_connections", "Connections that other members relay to this one.", &r.guests)
	return &metrics{
		resent:      with.NewCounter(opts("resent_requests_total", "Requests sent again, since a leader left them unanswered.")),
		failedDials: with.NewCounter(opts("failed_dials_total", "Failures to open a stream to the leader.")),
		refused:     with.NewCounterVec(opts("refused_total", "Requests and connections turned away."), []string{"reason"}),
	}
}
