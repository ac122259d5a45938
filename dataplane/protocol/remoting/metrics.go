package remoting

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	requests     *prometheus.CounterVec
	refused      *prometheus.CounterVec
	failedCalls  *prometheus.CounterVec
	strayReplies prometheus.Counter
}

func newMetrics(registry prometheus.Registerer) *metrics {
	with := promauto.With(registry)
	opts := func(name, help string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Name: "millrace_remoting_" + name, Help: help}
	}
	return &metrics{
		requests:     with.NewCounterVec(opts("requests_total", `Requests received; a code without a processor is "other".`), []string{"code"}),
		refused:      with.NewCounterVec(opts("refused_total", "Requests that reached no processor."), []string{"reason"}),
		failedCalls:  with.NewCounterVec(opts("failed_calls_total", "Outgoing calls that got no reply or were not sent."), []string{"reason"}),
		strayReplies: with.NewCounter(opts("stray_replies_total", "Replies that no call was waiting for.")),
	}
}

func (m *metrics) callFailed(err error) {
	reason := "other"
	switch {
	case errors.Is(err, ErrTimeout):
		reason = "timeout"
	case errors.Is(err, ErrClosed):
		reason = "closed"
	case errors.Is(err, ErrTooManyCalls):
		reason = "limit"
	case errors.Is(err, ErrTooLarge):
		reason = "too_large"
	}
	m.failedCalls.WithLabelValues(reason).Inc()
}
