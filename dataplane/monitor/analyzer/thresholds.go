package analyzer

import (
	"cmp"
	"time"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/glob"
	"github.com/millrace/millrace/dataplane/monitor/tree"
)

// Thresholds are the durations from which one domain's calls are slow. All are set.
type Thresholds config.Thresholds

// catThresholds are CAT's defaults.
var catThresholds = config.Thresholds{
	URL: time.Second, SQL: 100 * time.Millisecond, Call: 100 * time.Millisecond, Service: 50 * time.Millisecond, Cache: 10 * time.Millisecond,
	StorageSQL: time.Second, StorageCache: 50 * time.Millisecond, StorageRPC: 100 * time.Millisecond,
}

// ThresholdsFor returns what the configured entries say for a domain.
func ThresholdsFor(domain string, entries []config.Thresholds) *Thresholds {
	var t Thresholds
	for _, e := range entries {
		if len(e.Domains) == 0 || glob.Set(e.Domains).Match(domain) {
			t.fill(e)
		}
	}
	t.fill(catThresholds)
	return &t
}

func (t *Thresholds) fill(from config.Thresholds) {
	t.URL, t.SQL, t.Cache = cmp.Or(t.URL, from.URL), cmp.Or(t.SQL, from.SQL), cmp.Or(t.Cache, from.Cache)
	t.Call, t.Service = cmp.Or(t.Call, from.Call), cmp.Or(t.Service, from.Service)
	t.StorageSQL, t.StorageCache = cmp.Or(t.StorageSQL, from.StorageSQL), cmp.Or(t.StorageCache, from.StorageCache)
	t.StorageRPC = cmp.Or(t.StorageRPC, from.StorageRPC)
}

// countSlow returns how many of the calls reached a threshold.
func countSlow(calls *tree.Calls, threshold time.Duration) (slow uint64) {
	if calls.Count == 1 && calls.Micros < uint64(threshold.Microseconds()) {
		return 0
	}
	for micros, count := range calls.Durations() {
		if micros >= uint64(threshold.Microseconds()) {
			slow += count
		}
	}
	return slow
}
