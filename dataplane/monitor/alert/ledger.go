package alert

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/web/api"
)

const (
	// MaxAlerts are remembered. Recovered ones make way for those that fire.
	MaxAlerts = 10_000
	// keepResolved is how long a recovery is listed, and offered to a receiver that has not taken it.
	keepResolved = 24 * time.Hour
)

// record is an alert, and who has been told. Its map and slice are replaced, never changed.
type record struct {
	api.Alert
	// Told is when each webhook last took the alert while it fired.
	Told map[string]time.Time `json:"told,omitempty"`
	// Owed are the receivers that have yet to take its recovery.
	Owed []string `json:"owed,omitempty"`
	// Changed grows with each change, whatever the clocks do, so that the newer of two copies wins.
	Changed time.Time `json:"changed"`
}

// ledger holds records by id. Every shard has a copy, so any can take over without telling anybody twice.
type ledger map[string]record

func (l ledger) put(r record, now time.Time) {
	if r.Changed = now.UTC(); !r.Changed.After(l[r.ID].Changed) {
		r.Changed = l[r.ID].Changed.Add(time.Nanosecond)
	}
	l[r.ID] = r
}

// merge takes the newer records of another copy, drops old recoveries, and reports whether l changed.
func (l ledger) merge(other ledger, now time.Time) (changed bool) {
	expired := func(_ string, r record) bool { return r.State == api.AlertResolved && now.Sub(r.Until) > keepResolved }
	for id, r := range other {
		if own, known := l[id]; r.Changed.After(own.Changed) && (known || !expired(id, r)) {
			l[id], changed = r, true
		}
	}
	before := len(l)
	maps.DeleteFunc(l, expired)
	for len(l) > MaxAlerts && l.dropOldestResolved() {
	}
	return changed || len(l) != before
}

// dropOldestResolved drops a tenth of the recoveries at once, so that a flood of alerts costs no sort for each.
func (l ledger) dropOldestResolved() bool {
	resolved := slices.DeleteFunc(l.sorted(), func(r record) bool { return r.State == api.AlertFiring })
	for _, r := range resolved[len(resolved)*9/10:] {
		delete(l, r.ID)
	}
	return len(resolved) > 0
}

// sorted returns those that fire first, and the newest first.
func (l ledger) sorted() []record {
	return slices.SortedFunc(maps.Values(l), func(a, b record) int {
		return cmp.Or(cmp.Compare(a.State, b.State), b.Until.Compare(a.Until), b.Since.Compare(a.Since), cmp.Compare(a.ID, b.ID))
	})
}

func (l ledger) firing() (n int) {
	for _, r := range l {
		if r.State == api.AlertFiring {
			n++
		}
	}
	return n
}

// settled reports whether nothing fires, and no recovery is owed.
func (l ledger) settled() bool {
	for _, r := range l {
		if r.State == api.AlertFiring || len(r.Owed) > 0 {
			return false
		}
	}
	return true
}
