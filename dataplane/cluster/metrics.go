package cluster

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct{ received, refused, passed prometheus.Counter }

func newMetrics(registry prometheus.Registerer, s *Service) *metrics {
	with := promauto.With(registry)
	opts := func(name, help string) prometheus.Opts {
		return prometheus.Opts{Namespace: "millrace", Subsystem: "cluster", Name: name, Help: help}
	}
	with.NewGaugeFunc(prometheus.GaugeOpts(opts("unreachable_groups", "On the leader: other groups that have been silent for 5 s.")), s.countUnreachable)
	return &metrics{
		received: with.NewCounter(prometheus.CounterOpts(opts("received_entries_total", "Catalogue entries that other groups have sent."))),
		refused:  with.NewCounter(prometheus.CounterOpts(opts("refused_exchanges_total", "Calls from groups that cannot be in this cluster."))),
		passed:   with.NewCounter(prometheus.CounterOpts(opts("passed_parcels_total", "Delayed sends, and runs of dead letters, passed to other groups."))),
	}
}

func (s *Service) countUnreachable() (n float64) {
	t := s.role.Load().term
	if t == nil {
		return 0
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.links {
		if t.env.Clock.Since(l.heardAt) >= outOfReach {
			n++
		}
	}
	return n
}
