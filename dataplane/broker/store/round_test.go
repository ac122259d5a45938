package store

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

// leasingGroup plays group g on topic t, which has messages at offsets 0 to 3.
type leasingGroup struct {
	*machine
	leased []Offset
}

func newLeasingGroup(t *testing.T) *leasingGroup {
	g := &leasingGroup{machine: newMachine(t)}
	t.Cleanup(g.close)
	m := Message{Body: []byte("m")}
	g.write(1, &Send{Topic: []byte("t"), Create: TopicSpec{Queues: 1}, Messages: []Message{m, m, m, m}})
	g.commit(g.plan(timedWant(0))...)
	return g
}

func timedWant(count int) Want {
	return Want{Topic: "t", Group: "g", Start: StartEarliest, MaxMessages: count, MaxBytes: 1 << 20, HoldMillis: 1000}
}

func (g *leasingGroup) plan(wants ...Want) (records []Record) {
	round := g.NewRound(Reading{"t", "g"}, 1, math.MinInt64, 1<<20)
	for _, w := range wants {
		choice, err := round.Choose(&w, new(Page))
		require.NoError(g.t, err)
		if choice.Record != nil {
			records = append(records, choice.Record)
		}
	}
	return records
}

func (g *leasingGroup) commit(records ...Record) {
	for _, outcome := range g.write(1, records...) {
		require.NoError(g.t, outcome.Refusal)
		for i := 0; outcome.Grant != nil && i < len(outcome.Grant.leases); i++ {
			g.leased = append(g.leased, outcome.Grant.leases[i].Offset)
		}
	}
}

// Each record of a round builds on the one before, so none may count once an earlier one has not.
func TestARoundThatIsOvertakenSkipsNothing(t *testing.T) {
	newcomer := timedWant(1)
	newcomer.Filter = AnyTag("other")
	for name, overtaker := range map[string]Record{
		"by a member with a new filter": &Lease{Want: newcomer},
		"by a reset":                    Reset{Topic: "t", Group: "g", To: []QueueOffset{{}}},
	} {
		t.Run(name, func(t *testing.T) {
			g := newLeasingGroup(t)
			round := g.plan(timedWant(1), timedWant(1), timedWant(1))
			g.commit(overtaker)
			g.commit(round...)
			g.commit(g.plan(timedWant(9))...)
			require.Equal(t, []Offset{0, 1, 2, 3}, g.leased)
		})
	}
}
