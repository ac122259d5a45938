package transport

import (
	"fmt"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	connections   prometheus.Gauge
	closed        *prometheus.CounterVec
	acceptErrors  prometheus.Counter
	frames        prometheus.Counter
	receivedBytes prometheus.Counter
	sentBytes     prometheus.Counter
}

func newMetrics(s *Server) *metrics {
	with := promauto.With(s.env.Metrics)
	opts := func(name, help string) prometheus.Opts {
		return prometheus.Opts{Name: "millrace_transport_" + name, Help: help, ConstLabels: prometheus.Labels{"listener": s.opts.Name}}
	}
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts(opts(name, help)))
	}
	with.NewGaugeFunc(prometheus.GaugeOpts(opts("partial_frame_bytes", "Memory held by unfinished frames.")),
		func() float64 { return float64(s.partialBytes.Load()) })
	return &metrics{
		connections:   with.NewGauge(prometheus.GaugeOpts(opts("connections", "Open connections."))),
		closed:        with.NewCounterVec(prometheus.CounterOpts(opts("closed_total", "Connections closed or refused.")), []string{"reason"}),
		acceptErrors:  counter("accept_errors_total", "Failures to accept a connection."),
		frames:        counter("frames_total", "Whole frames received."),
		receivedBytes: counter("received_bytes_total", "Bytes received."),
		sentBytes:     counter("sent_bytes_total", "Bytes passed on for sending."),
	}
}

// gnetLogger sends gnet's lines to logr. gnet keeps one logger for the process,
// so a line may bear the name of another Server.
type gnetLogger struct{ log logr.Logger }

func (l gnetLogger) Debugf(format string, args ...any) { l.log.V(2).Info(fmt.Sprintf(format, args...)) }
func (l gnetLogger) Infof(format string, args ...any)  { l.log.V(1).Info(fmt.Sprintf(format, args...)) }
func (l gnetLogger) Warnf(format string, args ...any)  { l.log.Info(fmt.Sprintf(format, args...)) }
func (l gnetLogger) Errorf(format string, args ...any) {
	l.log.Error(nil, fmt.Sprintf(format, args...))
}
func (l gnetLogger) Fatalf(format string, args ...any) { l.Errorf(format, args...) }
