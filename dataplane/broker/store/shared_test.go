package store

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/cluster/catalogue"
)

// ownGroup tells the others of a sighting once a second.
var ownGroup = catalogue.Group{ID: "1", Name: "a", State: catalogue.Active, Retention: sightingsPerRetention * time.Second}

func sendOne(origin Origin, dueAt int64) *Send {
	return &Send{Origin: origin, Topic: []byte("t"), Create: TopicSpec{Queues: 1}, DueAt: dueAt, Messages: []Message{{Body: []byte("x")}}}
}

func enrolled(t *testing.T) *machine {
	m := newMachine(t)
	t.Cleanup(m.close)
	m.write(0, Enrol{ownGroup})
	return m
}

func (m *machine) sharedSubscription() (entry catalogue.Subscription, ok bool) {
	m.ReadCatalogue(func(c *catalogue.Catalogue) {
		entry, ok = catalogue.Find(c, catalogue.Subscription{Topic: "t", Group: "g"})
	})
	return entry, ok
}

func (m *machine) remains(liveSince int64) Remains {
	r, err := m.Remains(liveSince)
	require.NoError(m.t, err)
	return r
}

func TestWhoGetsInDependsOnTheGroupsState(t *testing.T) {
	for state, want := range map[catalogue.State][]bool{ // producer, consumer, group
		catalogue.Joining: {false, true, false}, catalogue.Active: {true, true, true},
		catalogue.Draining: {false, true, false}, catalogue.Removed: {false, false, false},
	} {
		m := enrolled(t)
		outcomes := m.write(1, Merge{ownGroup.In(state)}, sendOne(FromProducer, 0), sendOne(FromConsumer, 0), sendOne(FromGroup, 0))
		for i, outcome := range outcomes[1:] {
			require.Equal(t, want[i], outcome.Refusal == nil, "%s, origin %d", state, i)
		}
	}
}

func TestASubscriptionBeginsWhenAnyGroupFirstSawIt(t *testing.T) {
	for name, test := range map[string]struct {
		start catalogue.Start
		since int64
		want  Cursor
		known bool
	}{
		"latest":                       {catalogue.StartLatest, 15, Cursor{Offset: 1}, true},
		"earliest":                     {catalogue.StartEarliest, 15, Cursor{Committed: true}, true},
		"chosen, with older messages":  {catalogue.StartChosen, 15, Cursor{}, false},
		"chosen, before every message": {catalogue.StartChosen, 5, Cursor{Committed: true}, true},
	} {
		m := enrolled(t)
		m.write(10, sendOne(FromProducer, 0))
		m.write(20, sendOne(FromProducer, 0))
		m.enqueuedBytes += youngBytes
		// Its consumers find this group only now, and would be sent to the end.
		if test.start == catalogue.StartLatest {
			m.write(30, Subscribe{Topic: "t", Group: "g", Start: StartLatest})
		}
		m.write(40, Merge{catalogue.Subscription{Topic: "t", Group: "g", Start: test.start, Since: test.since, SeenAt: test.since}})
		m.reopen()
		cursor, known, err := m.Resume("g", QueueName{Topic: "t"})
		require.NoError(t, err)
		require.Equal(t, []any{test.want, test.known}, []any{cursor, known}, name)
	}
}

func TestEnrolmentMovesNoCursor(t *testing.T) {
	m := newMachine(t)
	defer m.close()
	m.write(10, Subscribe{Topic: "t", Group: "g", Start: StartLatest}, sendOne(FromProducer, 0))
	m.enqueuedBytes += youngBytes
	m.write(20, Subscribe{Topic: "t", Group: "g", Start: StartLatest}, Enrol{ownGroup})
	cursor, known, err := m.Resume("g", QueueName{Topic: "t"})
	require.NoError(t, err)
	require.True(t, known)
	require.Zero(t, cursor.Offset)
}

func TestAnImportedSubscriptionHoldsOnlyWhileItIsSeenSomewhere(t *testing.T) {
	m := enrolled(t)
	seenAt := func(millis int64) Merge {
		return Merge{catalogue.Subscription{Topic: "t", Group: "g", Start: catalogue.StartLatest, SeenAt: millis}}
	}
	expiring := func(liveSince int64) int64 {
		plan, err := m.PlanExpiry(Horizon{StoredBefore: math.MaxInt64, LiveSince: liveSince, ForgetBefore: math.MinInt64})
		require.NoError(t, err)
		return plan.Messages
	}
	m.write(9000, sendOne(FromProducer, 0), seenAt(100))
	require.Zero(t, expiring(100))
	require.EqualValues(t, 1, expiring(101))
	m.write(9000, seenAt(200))
	require.Zero(t, expiring(101))

	m.write(9000, Expire{forgetBefore: 201})
	m.reopen()
	_, ok := m.sharedSubscription()
	require.False(t, ok)
}

func TestSightingsAreSharedNowAndThen(t *testing.T) {
	m := enrolled(t)
	for _, step := range []struct{ stamp, want int64 }{{100, 100}, {1099, 100}, {1100, 1100}} {
		m.write(step.stamp, Subscribe{Topic: "t", Group: "g"})
		entry, _ := m.sharedSubscription()
		require.Equal(t, []int64{100, step.want}, []int64{entry.Since, entry.SeenAt})
	}
}

func TestARetryThatComesLateStopsALeave(t *testing.T) {
	m := enrolled(t)
	m.write(1, Merge{ownGroup.In(catalogue.Draining)})
	empty := m.remains(0)
	outcomes := m.write(2, sendOne(FromConsumer, 1000), Leave{empty.AsOf})
	require.ErrorIs(t, outcomes[1].Refusal, ErrNotEmpty)
	require.EqualValues(t, 1, m.remains(0).Timers)
}

func TestDeadLettersGoOnlyWithTheirReceipt(t *testing.T) {
	m := enrolled(t)
	dead := sendOne(FromConsumer, 0)
	dead.Create.DeadLetters = true
	m.write(1, dead, dead, dead)
	packer, err := m.Pack(0)
	require.NoError(t, err)
	first, err := packer.Next(1)
	require.NoError(t, err)
	m.write(2, first[0].Receipt, first[0].Receipt)
	require.EqualValues(t, 2, m.remains(0).DeadLetters)

	refused, err := packer.Next(1)
	require.NoError(t, err)
	require.Len(t, refused, 1)
	// The third one's receipt would delete the second too.
	rest, err := packer.Next(1)
	require.NoError(t, err)
	require.Empty(t, rest)
}

func TestTheCatalogueIsInTheDigest(t *testing.T) {
	digest := func(reopen bool, pin uint64) string {
		m := newMachine(t)
		defer m.close()
		for _, name := range []string{"u", "v", "w", "x", "y", "z"} {
			m.write(1, CreateTopic{Name: name, Spec: TopicSpec{Queues: 1}}, Subscribe{Topic: name, Group: "g"}, Subscribe{Topic: "u", Group: name})
		}
		m.write(2, Enrol{ownGroup}, sendOne(FromProducer, 0))
		if reopen {
			m.reopen()
		}
		m.write(3, sendOne(FromProducer, 0), Merge{catalogue.Topic{Name: "t", Queues: 2, Pin: catalogue.Pin{Version: pin}}})
		d, err := m.Digest()
		require.NoError(t, err)
		return d.Sum
	}
	require.Equal(t, digest(false, 1), digest(true, 1))
	require.NotEqual(t, digest(false, 1), digest(false, 2))
}

func FuzzOpenParcel(f *testing.F) {
	whole := sendOne(FromGroup, 5).encode(nil)
	f.Add([]byte(whole))
	f.Add([]byte(whole[:len(whole)-1]))
	f.Fuzz(func(t *testing.T, contents []byte) {
		if send, err := OpenParcel(contents); err == nil {
			// What is let through must never stop the state machine.
			enrolled(t).write(1, send)
		}
	})
}
