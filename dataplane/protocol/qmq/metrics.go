package qmq

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/protocol/qmq/wire"
)

// logInterval is the least time between two logged refusals.
const logInterval = 10 * time.Second

type metrics struct {
	env     env.Env
	refused *prometheus.CounterVec
	// quietUntil is in Unix milliseconds.
	quietUntil atomic.Int64
}

func newMetrics(e env.Env) *metrics {
	return &metrics{env: e, refused: promauto.With(e.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "millrace_qmq_refused_total", Help: "Messages, pulls and acks that were refused.",
	}, []string{"request", "reason"})}
}

// refuse also logs now and then, because QMQ has no way to tell a consumer why it gets nothing.
func (m *metrics) refuse(c *session, request string, cause error) {
	m.refused.WithLabelValues(request, reasonOf(cause)).Inc()
	now := m.env.Clock.Now()
	if until := m.quietUntil.Load(); now.UnixMilli() >= until && m.quietUntil.CompareAndSwap(until, now.Add(logInterval).UnixMilli()) {
		m.env.Log.Info("Refusing a QMQ client", "request", request, "remote", c.visit.RemoteAddr().String(), "cause", cause.Error())
	}
}

func reasonOf(err error) string {
	switch {
	case errors.Is(err, errDenied), errors.Is(err, store.ErrForbidden):
		return "denied"
	case errors.Is(err, broker.ErrIllegal), errors.Is(err, errName):
		return "illegal"
	case errors.Is(err, wire.ErrChecksum):
		return "checksum"
	default:
		return "unavailable"
	}
}
