package broker

import (
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
)

// DefaultConsumerTimeout lets a QMQ consumer miss five heartbeats.
const DefaultConsumerTimeout = time.Minute

// watch tells a chore how long clients have been able to reach this member without a break.
type watch struct {
	// Wall-clock times, in Unix milliseconds.
	since, lastLook int64
	term            uint64
}

// lapsed reports whether there has been an election, or a leap of the clock, since the last look.
func (w *watch) lapsed(b *Broker, now int64) bool {
	term := b.view.Load().Term
	lapsed := max(now-w.lastLook, w.lastLook-now) > time.Minute.Milliseconds() || term != w.term
	if w.lastLook, w.term = now, term; lapsed {
		w.since = now
	}
	return lapsed
}

// rollCall takes back the messages of named consumers that have fallen silent.
type rollCall struct {
	*Broker
	watch
}

func (r *rollCall) interval() time.Duration { return min(r.opts.ConsumerTimeout/8, 5*time.Second) }

func (r *rollCall) take() error { return r.write(r.evictions()...) }

func (r *rollCall) evictions() (records []store.Record) {
	now, timeout := r.nowMillis(), r.opts.ConsumerTimeout.Milliseconds()
	if r.lapsed(r.Broker, now); !r.leading() {
		r.since = now
	}
	if now-r.since < timeout {
		return nil
	}
	for _, evict := range r.store.Silent(now - timeout) {
		r.env.Log.Info("A consumer has fallen silent; its messages go to the others", "topic", evict.Topic, "group", evict.Group, "consumer", evict.Consumer)
		r.metrics.evicted.Inc()
		records = append(records, evict)
	}
	return records
}
