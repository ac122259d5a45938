package store

import (
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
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
	if len(records) == 0 {
		return
	}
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

func TestAResetForgetsOnlyAFilterThatWasGivenUp(t *testing.T) {
	for stamp, lanes := range map[int64]int{absenceMillis: 2, 2 * absenceMillis: 1} {
		g := newLeasingGroup(t)
		changed := timedWant(9)
		changed.Filter = AnyTag("new")
		g.commit(g.plan(changed)...)
		g.write(stamp, g.plan(changed)...)
		g.write(stamp, Reset{Topic: "t", Group: "g", To: []QueueOffset{{Offset: 4}}})
		require.Len(t, g.book("t", "g").lanes, lanes)
	}
}

func TestMembersWhoseFiltersComeAtAnyMomentGetEachMessageOnce(t *testing.T) {
	filters := []Filter{AnyTag("a"), AnyTag("b"), AnyTag("a", "b"), AnyTag("b", "c"), AllTags("c"), {}}
	rapid.Check(t, func(t *rapid.T) {
		g := &leasingGroup{machine: newMachine(t)}
		defer g.close()
		g.write(1, CreateTopic{Name: "t", Spec: TopicSpec{Queues: 1}})
		want := func(filter, count int) Want {
			w := timedWant(count)
			w.Filter = filters[filter]
			return w
		}
		wants := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Want {
			return want(rapid.IntRange(0, len(filters)-1).Draw(t, "filter"), rapid.IntRange(1, 2).Draw(t, "count"))
		}), 1, 4)
		var sent Offset
		owed := map[Offset]bool{}
		for range rapid.IntRange(1, 12).Draw(t, "rounds") {
			for _, tag := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 0, 5).Draw(t, "tags") {
				m := Message{Tags: Tags{}.Append([]byte(tag)), Body: []byte(tag)}
				g.write(1, &Send{Topic: []byte("t"), Messages: []Message{m}})
				if b := g.book("t", "g"); b != nil && slices.ContainsFunc(b.lanes, func(l *lane) bool { return l.filter.Matches(&m) }) {
					owed[sent] = true
				}
				sent++
			}
			round := g.plan(wants.Draw(t, "wants")...)
			if rapid.Bool().Draw(t, "reopen") {
				g.reopen()
			}
			g.commit(round...)
			if len(g.leased) > 0 {
				for _, offset := range rapid.SliceOfN(rapid.SampledFrom(g.leased), 0, 5).Draw(t, "acks") {
					g.write(1, Acks{{Topic: "t", Group: "g", Places: []Place{{Offset: offset}}}})
				}
			}
		}
		for filter := range 2 * len(filters) {
			g.commit(g.plan(want(filter/2, int(sent)+1))...)
		}
		require.Subset(t, g.leased, slices.Collect(maps.Keys(owed)))
		slices.Sort(g.leased)
		require.Equal(t, slices.Compact(slices.Clone(g.leased)), g.leased)
	})
}
