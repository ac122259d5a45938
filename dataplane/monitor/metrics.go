package monitor

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/millrace/millrace/dataplane/web/api"
)

const metricPrefix = "millrace_monitor_"

type metrics struct {
	factory                   promauto.Factory
	pushBacks, earlyDeletions prometheus.Counter
	earlySaves                prometheus.Counter
	syncSeconds               prometheus.Histogram
	overflows                 *prometheus.CounterVec
}

func counter(name, help string) prometheus.CounterOpts {
	return prometheus.CounterOpts{Name: metricPrefix + name, Help: help}
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	f := promauto.With(registerer)
	return &metrics{
		factory:        f,
		pushBacks:      f.NewCounter(counter("push_backs_total", "Times that ingest waited for the disk.")),
		earlyDeletions: f.NewCounter(counter("early_deleted_segments_total", "Segments of traces deleted before their retention, for lack of room.")),
		earlySaves:     f.NewCounter(counter("early_saves_total", "Saves of reports that a lack of memory brought forward.")),
		overflows:      f.NewCounterVec(counter("overflows_total", "Entries that a limit sent to OTHERS."), []string{"limit"}),
		syncSeconds: f.NewHistogram(prometheus.HistogramOpts{
			Name: metricPrefix + "fsync_duration_seconds", Help: "Time to write and sync the log of trees.", Buckets: prometheus.ExponentialBuckets(0.000125, 2, 16),
		}),
	}
}

// watch exports the numbers of the monitor's status.
func (m *metrics) watch(status func() api.MonitorStatus) {
	m.factory.NewCounterFunc(counter("trees_total", "Trees counted."),
		func() float64 { return float64(status().Trees.Counted) })
	m.factory.NewCounterFunc(counter("late_trees_total", "Counted trees that amended a sealed period."),
		func() float64 { return float64(status().Trees.Late) })
	for _, reason := range reasons {
		opts := counter("refused_trees_total", "Frames that are in no report.")
		opts.ConstLabels = prometheus.Labels{"reason": string(reason)}
		m.factory.NewCounterFunc(opts, func() float64 { return float64(status().Trees.Refused[string(reason)]) })
	}
	gauge := func(name, help string, read func() int64) {
		m.factory.NewGaugeFunc(prometheus.GaugeOpts{Name: metricPrefix + name, Help: help}, func() float64 { return float64(read()) })
	}
	gauge("lag_bytes", "Bytes of the log that the analyzers have yet to read.", func() int64 { return status().LagBytes })
	gauge("disk_used_bytes", "Bytes of traces and reports.", func() int64 { return status().Disk.UsedBytes })
	gauge("disk_free_bytes", "Bytes by which they may still grow.", func() int64 { return status().Disk.FreeBytes })
}
