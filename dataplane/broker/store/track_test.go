package store

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// mixedGroup plays the cohorts of group g on one queue. Each commits all that it has been given.
type mixedGroup struct {
	*machine
	now      int64
	filters  map[CohortID]Filter
	present  map[CohortID]bool
	tags     []string
	consumed map[Offset]int
}

var mixedQueue = QueueName{Topic: "t"}

func newMixedGroup(t require.TestingT) *mixedGroup {
	g := &mixedGroup{machine: newMachine(t), present: map[CohortID]bool{}, consumed: map[Offset]int{}}
	g.filters = map[CohortID]Filter{1: AnyTag("a"), 2: AnyTag("b"), 3: AnyTag("a", "b"), 4: AnyTag("b", "c"), 5: {}, 6: AnyTag("a")}
	g.write(0, CreateTopic{Name: "t", Spec: TopicSpec{Queues: 1}}, Subscribe{Topic: "t", Group: "g", Start: StartEarliest})
	return g
}

func (g *mixedGroup) send(tags ...string) {
	for _, tag := range tags {
		g.tags = append(g.tags, tag)
		g.write(g.now, &Send{Topic: []byte("t"), Messages: []Message{{Tags: Tags{}.Append([]byte(tag)), Body: []byte(tag)}}})
	}
}

func (g *mixedGroup) attend(cohort CohortID) {
	g.present[cohort] = true
	a := Attend{Topic: "t", Group: "g", Cohort: cohort, Filter: g.filters[cohort], Start: StartEarliest, Present: slices.Sorted(maps.Keys(g.present))}
	require.NoError(g.t, g.write(g.now, a)[0].Refusal)
}

// pull gives way to the cohorts with lower numbers, and reports whether it got anywhere.
func (g *mixedGroup) pull(cohort CohortID, limit int) (tags string, moved bool) {
	cursor, _, err := g.Resume("g", mixedQueue)
	require.NoError(g.t, err)
	from, share := cursor.Offset, g.Share("g", mixedQueue, cohort)
	if share != nil {
		cursor = share.Cursor()
		from = share.Skip(cursor.Offset)
	}
	var page Page
	require.NoError(g.t, g.Read(Query{From: mixedQueue, Offset: from, Filter: g.filters[cohort], MaxMessages: limit, MaxBytes: 1 << 20}, &page))
	if share != nil {
		share.Sift(&page, slices.DeleteFunc(slices.Collect(maps.Keys(g.present)), func(other CohortID) bool { return other >= cohort }))
	}
	for _, m := range page.Messages {
		g.consumed[m.Offset]++
		tags += string(m.Body)
	}
	g.write(g.now, Commit{Group: "g", Queue: mixedQueue, Offset: page.Next, Cohort: cohort})
	return tags, page.Next > cursor.Offset
}

func (g *mixedGroup) expect(cohort CohortID, want string) {
	got, _ := g.pull(cohort, 100)
	require.Equal(g.t, want, got, "cohort %d", cohort)
}

func (g *mixedGroup) expectHeldFrom(want Offset) {
	s, _ := g.Subscription("g", mixedQueue)
	require.Equal(g.t, want, s.Cursor.Offset)
}

func TestCohortsThatComeAndGoGetEachMessageOnce(t *testing.T) {
	cohorts := rapid.Custom(func(t *rapid.T) CohortID { return CohortID(rapid.IntRange(1, 6).Draw(t, "cohort")) })
	rapid.Check(t, func(t *rapid.T) {
		g := newMixedGroup(t)
		defer g.close()
		// wantedFrom is how many messages there were when a cohort first came.
		wantedFrom := map[CohortID]int{}
		attend := func(cohort CohortID) {
			if _, known := wantedFrom[cohort]; !known {
				wantedFrom[cohort] = len(g.tags)
			}
			g.attend(cohort)
		}
		for range rapid.IntRange(1, 60).Draw(t, "steps") {
			switch step, cohort := rapid.IntRange(0, 40).Draw(t, "step"), cohorts.Draw(t, "of"); {
			case step < 12:
				g.send(rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "tag"))
			case step < 26 && g.present[cohort]:
				g.pull(cohort, rapid.IntRange(1, 3).Draw(t, "limit"))
			case step < 32:
				attend(cohort)
			case step < 37:
				delete(g.present, cohort)
			case step < 40:
				g.now += absenceMillis / 2
			default:
				g.reopen()
			}
		}
		for _, cohort := range slices.Sorted(maps.Keys(wantedFrom)) {
			attend(cohort)
			for moved := true; moved; {
				_, moved = g.pull(cohort, 100)
			}
		}
		for offset, tag := range g.tags {
			times, m := g.consumed[Offset(offset)], Message{Tags: Tags{}.Append([]byte(tag))}
			require.LessOrEqual(t, times, 1, "offset %d", offset)
			for cohort, from := range wantedFrom {
				require.False(t, times == 0 && offset >= from && g.filters[cohort].Matches(&m), "cohort %d has lost offset %d", cohort, offset)
			}
		}
	})
}

func TestARollingChangeNeitherLosesNorReplays(t *testing.T) {
	g := newMixedGroup(t)
	defer g.close()
	g.attend(1)
	g.send("a", "b")
	g.expect(1, "a")
	g.now += foundingMillis

	g.attend(3)
	g.send("b", "a", "b", "a")
	g.expect(3, "b") // and it waits at the first a
	got, _ := g.pull(1, 1)
	require.Equal(t, "a", got)
	g.expect(3, "b")
	delete(g.present, 1)
	g.expect(3, "a")
	g.expectHeldFrom(4)
	g.attend(3)
	g.expectHeldFrom(6) // at once, since all that the old cohort wants is consumed

	g.send("a")
	g.expect(3, "a")
	delete(g.present, 3)
	g.attend(1) // and the change is rolled back
	g.send("a", "b")
	g.expect(1, "a")
	g.attend(1)
	g.expectHeldFrom(7) // for the cohort that wants b, which may only be restarting
	g.now += absenceMillis + 1
	g.attend(1)
	g.expectHeldFrom(9)
	g.attend(3)
	g.expect(3, "b")
}

func TestAResetReplaysWhatOtherCohortsHaveConsumed(t *testing.T) {
	g := newMixedGroup(t)
	defer g.close()
	g.attend(1)
	g.send("a", "b")
	g.expect(1, "a")
	delete(g.present, 1)
	g.attend(3)
	g.expect(3, "")
	g.write(g.now, Reset{Topic: "t", Group: "g", To: []QueueOffset{{}}}, ResetTaken{Group: "g", Queue: mixedQueue})
	g.expect(3, "ab")
}

func TestCohortsAreBounded(t *testing.T) {
	g := newMixedGroup(t)
	defer g.close()
	for cohort := range CohortID(MaxCohorts) {
		g.filters[cohort+1] = AnyTag(fmt.Sprint(cohort))
		g.attend(cohort + 1)
	}
	another := Attend{Topic: "t", Group: "g", Cohort: 1000, Present: slices.Sorted(maps.Keys(g.present))}
	require.ErrorIs(t, g.write(0, another)[0].Refusal, ErrTooManyCohorts)
	another.Present = another.Present[1:]
	require.NoError(t, g.write(0, another)[0].Refusal, "one that has gone gives way")
}

func TestOnlyCohortsWithNoTagInCommonShareALock(t *testing.T) {
	g := newMixedGroup(t)
	defer g.close()
	for cohort := range g.filters {
		g.attend(cohort)
	}
	for i, c := range []struct {
		cohort CohortID
		want   bool
	}{{1, true}, {0, false}, {1, false}, {3, false}, {5, false}, {6, false}, {2, true}, {4, false}} {
		lock := Lock{Member: Member{Group: "g", Client: fmt.Sprint(i)}, Cohort: c.cohort, Queues: []QueueName{mixedQueue}}
		g.write(0, lock)
		require.Equal(t, c.want, len(g.Held(lock)) == 1, "client %d", i)
	}
	require.False(t, g.HasLapsedLocks(LockMillis))
	require.True(t, g.HasLapsedLocks(LockMillis+1))
	g.write(LockMillis+1, SweepLocks{})
	g.reopen()
	require.Empty(t, g.locks)
}

func TestCohortsWorkInAGroupThatOnceLeased(t *testing.T) {
	g := newMixedGroup(t)
	defer g.close()
	g.write(0, &Lease{Want: timedWant(0)})
	g.attend(1)
	g.attend(2)
	g.send("a", "b")
	g.expect(1, "a")
	g.expect(2, "b")
}

// abandon leaves a b unconsumed, whose cohort has been away for too long to count towards the lag.
func (g *mixedGroup) abandon() {
	g.attend(1)
	g.attend(2)
	delete(g.present, 2)
	g.send("a", "b", "a")
	g.expect(1, "aa")
	g.now += absenceMillis + 1
	g.attend(1)
	g.expect(1, "")
	g.expectHeldFrom(3)
}

func (g *mixedGroup) expectKept(want, liveSince int64) {
	plan, err := g.PlanExpiry(Horizon{StoredBefore: math.MaxInt64, LiveSince: liveSince, ForgetBefore: math.MinInt64})
	require.NoError(g.t, err)
	require.Equal(g.t, want, int64(len(g.tags))-plan.Messages, "kept from expiry")
	require.Equal(g.t, want, g.remains(liveSince).Unconsumed, "left to drain")
}

func TestAnAbsentCohortKeepsItsMessagesWhileItIsLive(t *testing.T) {
	g := newMixedGroup(t)
	defer g.close()
	g.abandon()
	g.reopen()
	g.expectKept(3, g.now)

	g.now += time.Hour.Milliseconds()
	g.expect(1, "")
	g.expectKept(3, absenceMillis)
	g.expectKept(0, g.now)

	g.write(g.now, DeleteGroup{Name: "g", Retention: time.Hour})
	g.expect(1, "")
	g.expectKept(0, absenceMillis)
}

func TestAnAbsentCohortLosesNothingIfItReturnsWithAnotherSubscription(t *testing.T) {
	g := newMixedGroup(t)
	defer g.close()
	g.abandon()
	g.attend(4)
	g.expect(4, "b")
	g.expectKept(0, 0)
}

func TestRetriesPassToACohortThatWantsAllThatAnAbsentOneDid(t *testing.T) {
	for heir, want := range map[CohortID]int64{3: 0, 2: 1} {
		g := newMixedGroup(t)
		g.write(0, CreateTopic{Name: "retries", Spec: TopicSpec{Queues: 1}}, Subscribe{Topic: "retries", Group: "g"})
		for _, cohort := range []CohortID{1, heir} {
			clear(g.present)
			g.attend(cohort)
			g.write(0, Attend{Topic: "retries", Group: "g", Cohort: cohort, Origin: "first"})
		}
		g.write(0, &Send{Topic: []byte("retries"), Messages: []Message{{Body: []byte("x")}}},
			Commit{Group: "g", Queue: QueueName{Topic: "retries"}, Offset: 1, Cohort: heir})
		require.Equal(t, want, g.remains(0).Unconsumed, "cohort %d", heir)
		g.close()
	}
}
