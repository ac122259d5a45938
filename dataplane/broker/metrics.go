package broker

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/replica"
)

type metrics struct {
	stored, pulled             prometheus.Counter
	expiredByAge, expiredEarly prometheus.Counter
	refusedPulls, evicted      prometheus.Counter
	checks, abandoned          prometheus.Counter
	refused                    *prometheus.CounterVec
	commitSeconds, syncSeconds prometheus.Histogram
}

func opts(name, help string) prometheus.Opts {
	return prometheus.Opts{Namespace: "millrace", Subsystem: "broker", Name: name, Help: help}
}

func newMetrics(registry prometheus.Registerer) *metrics {
	with := promauto.With(registry)
	expired := with.NewCounterVec(prometheus.CounterOpts(opts("expired_messages_total", "Messages deleted for their age, or early for lack of room.")), []string{"cause"})
	return &metrics{
		stored:       with.NewCounter(prometheus.CounterOpts(opts("stored_messages_total", "Messages made durable. A delayed one counts again when it is due."))),
		pulled:       with.NewCounter(prometheus.CounterOpts(opts("pulled_messages_total", "Messages handed to consumers."))),
		expiredByAge: expired.WithLabelValues("age"),
		expiredEarly: expired.WithLabelValues("room"),
		refused:      with.NewCounterVec(prometheus.CounterOpts(opts("refused_writes_total", "Sends, commits and subscriptions refused.")), []string{"reason"}),
		refusedPulls: with.NewCounter(prometheus.CounterOpts(opts("refused_pulls_total", "Pulls refused because too many were waiting."))),
		evicted:      with.NewCounter(prometheus.CounterOpts(opts("evicted_consumers_total", "Times that a silent consumer's messages went to the others."))),
		checks:       with.NewCounter(prometheus.CounterOpts(opts("transaction_checks_total", "Questions to producers about undecided transactions."))),
		abandoned:    with.NewCounter(prometheus.CounterOpts(opts("abandoned_transactions_total", "Transactions set aside because no check has decided them."))),
		syncSeconds: with.NewHistogram(prometheus.HistogramOpts{
			Name:    "millrace_broker_fsync_duration_seconds",
			Help:    "Time to write and sync this member's log.",
			Buckets: prometheus.ExponentialBuckets(0.000125, 2, 16),
		}),
		commitSeconds: with.NewHistogram(prometheus.HistogramOpts{
			Name:    "millrace_broker_commit_duration_seconds",
			Help:    "Time to write, sync and apply one group commit.",
			Buckets: prometheus.ExponentialBuckets(0.000125, 2, 16),
		}),
	}
}

// watch adds the gauges that read a running broker.
func (*metrics) watch(registry prometheus.Registerer, h *Host) {
	gauge := func(name, help string, read func() int64) {
		promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts(opts(name, help)), func() float64 { return float64(read()) })
	}
	ofCurrent := func(read func(*Broker) int64) func() int64 {
		return func() int64 {
			if b := h.current.Load(); b != nil {
				return read(b)
			}
			return 0
		}
	}
	gauge("disk_used_bytes", "Size of the broker's files.", h.room.used.Load)
	gauge("disk_free_bytes", "Room left on the volume, or below the broker's own bound.", h.room.free.Load)
	gauge("disk_refusing", "1 while sends are refused for lack of room.", func() int64 { return map[bool]int64{true: 1}[h.room.refusing()] })
	gauge("topics", "Topics, those of retries and dead letters included.", ofCurrent(func(b *Broker) int64 { return b.figures().topics }))
	gauge("messages", "Messages stored now.", ofCurrent(func(b *Broker) int64 { return b.figures().messages }))
	gauge("dead_letters", "Messages that groups have given up on.", ofCurrent(func(b *Broker) int64 { return b.figures().deadLetters }))
	gauge("lag_messages", "Messages that groups have yet to finish with, summed over all.", ofCurrent(func(b *Broker) int64 { return b.figures().Lag }))
	gauge("lag_seconds", "The age of the oldest message that a group has yet to finish with.", ofCurrent((*Broker).lagSeconds))
	gauge("pending_bytes", "Writes that wait for the disk.", ofCurrent(func(b *Broker) int64 { return b.intake.pending() }))
	gauge("undecided_transactions", "Messages that await a commit or a rollback.", ofCurrent(func(b *Broker) int64 { return b.store.Undecided() }))
	gauge("pulls", "Pulls under way, parked ones included.", ofCurrent(func(b *Broker) int64 { return int64(b.actors.count()) }))
}

var refusalReasons = []struct {
	cause error
	label string
}{
	{ErrDiskFull, "disk_full"},
	{ErrBusy, "busy"},
	{ErrIllegal, "illegal"},
	{ErrStopping, "stopping"},
	{replica.ErrNotLeader, "not_leader"},
	{store.ErrElsewhere, "elsewhere"},
	{store.ErrForbidden, "forbidden"},
	{store.ErrNoTopic, "no_topic"},
	{store.ErrNoQueue, "no_queue"},
	{store.ErrTooManyTopics, "topic_limit"},
	{store.ErrTooManySubscriptions, "subscription_limit"},
	{store.ErrTooManyMembers, "member_limit"},
	{store.ErrTooManyCohorts, "cohort_limit"},
	{store.ErrTooManyLocks, "lock_limit"},
	{store.ErrTooManyTransactions, "transaction_limit"},
	{store.ErrNotRecalled, "not_recalled"},
	{store.ErrTooManyConsumers, "consumer_limit"},
	{store.ErrTooManyFilters, "filter_limit"},
	{store.ErrLeaseLost, "lease_lost"},
	{store.ErrNoDeadLetter, "no_dead_letter"},
}

func (m *metrics) countRefusal(err error) {
	label := "failure"
	for _, reason := range refusalReasons {
		if errors.Is(err, reason.cause) {
			label = reason.label
		}
	}
	m.refused.WithLabelValues(label).Inc()
}

func (m *metrics) countOutcomes(outcomes []store.Outcome) {
	stored := 0
	for i := range outcomes {
		if stored += outcomes[i].Count; outcomes[i].Refusal != nil {
			m.countRefusal(outcomes[i].Refusal)
		}
	}
	m.stored.Add(float64(stored))
}
