package faults

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// resumeBound is a tenth of the time between a client's route polls, so none can be what meets it.
const resumeBound = 3 * time.Second

// A situation is a kind of round, as it was for a producer.
type situation struct {
	fault *fault
	role  role
	// onVictim is set if the producer's connection was to the member that was hit.
	onVictim bool
}

// An outage lasts from a fault to a producer's first confirmation of a send that began after it.
type outage struct {
	round    int
	producer string
	length   time.Duration
}

type outages map[situation][]outage

func measure(tr *traffic, plan []round, carriers map[string]*member) outages {
	all := outages{}
	for _, producer := range tr.producers {
		sends := tr.where(func(s send) bool { return s.producer == producer && s.confirmed() })
		slices.SortFunc(sends, func(a, b send) int { return a.ended.Compare(b.ended) })
		for i, r := range plan {
			before := slices.IndexFunc(sends, func(s send) bool { return s.ended.After(r.at) }) - 1
			after := slices.IndexFunc(sends, func(s send) bool { return s.began.After(r.at) })
			require.True(tr.t, before >= 0 && after >= 0, "%s has no confirmed sends around round %d", producer, i+1)
			where := situation{r.fault, r.role, carriers[sends[before].key] == r.victim}
			all[where] = append(all[where], outage{i + 1, producer, sends[after].ended.Sub(r.at)})
		}
	}
	return all
}

// bounded leaves out a client whose connection stays open to a member that cannot serve it.
func (s situation) bounded() bool { return s.fault == kill || !s.onVictim }

func (s situation) String() string {
	connection := "another member"
	if s.onVictim {
		connection = "the victim"
	}
	return fmt.Sprintf("%s\t%s\t%s", s.role, s.fault.name, connection)
}

func (all outages) table() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Time from a fault to a producer's first confirmed new send:")
	fmt.Fprintln(table, "victim\tfault\tconnected to\tsamples\tmedian\tworst\t")
	for _, where := range slices.SortedFunc(maps.Keys(all), func(a, b situation) int { return cmp.Compare(a.String(), b.String()) }) {
		sorted := slices.SortedFunc(slices.Values(all[where]), func(a, b outage) int { return cmp.Compare(a.length, b.length) })
		median, worst := sorted[len(sorted)/2], sorted[len(sorted)-1]
		fmt.Fprintf(table, "%s\t%d\t%.2f s\t%.2f s\t(%s in round %d)\n",
			where, len(sorted), median.length.Seconds(), worst.length.Seconds(), worst.producer, worst.round)
	}
	table.Flush()
	return text.String()
}

func (all outages) assertBound(t *testing.T) {
	for where, list := range all {
		for _, o := range list {
			if where.bounded() {
				assert.LessOrEqual(t, o.length, resumeBound, "%s in round %d: %s", o.producer, o.round, where)
			}
		}
	}
}
