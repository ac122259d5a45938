package store

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func prepared(id string) Prepare {
	return Prepare{Producers: "p", CheckAt: 10, Send: keyed("t", id, "")}
}

func (m *machine) decision(position Position, verdict Verdict) Decide {
	send, err := m.Prepared(position)
	require.NoError(m.t, err)
	return Decide{Position: position, Verdict: verdict, Send: send}
}

func TestTwinsArePublishedOnce(t *testing.T) {
	for name, c := range map[string]struct {
		first, second Verdict
		want          int64
	}{
		"a send was tried again":              {Committed, CommittedWhenAsked, 1},
		"a check overtakes the commit":        {CommittedWhenAsked, Committed, 1},
		"both are checked":                    {CommittedWhenAsked, CommittedWhenAsked, 1},
		"the one that is left is given up on": {Committed, Abandoned, 1},
		"the application sends it twice":      {Committed, Committed, 2},
		"it tries again after a rollback":     {RolledBack, CommittedWhenAsked, 1},
		"both are rolled back":                {RolledBack, RolledBack, 0},
	} {
		m := newMachine(t)
		m.write(1, prepared("id"), prepared("id"))
		first, second := m.decision(1, c.first), m.decision(2, c.second)
		m.write(2, first, first)
		m.reopen()
		m.write(3, second, first, second)
		m.reopen()
		require.Equal(t, c.want, m.Totals().Messages, name)
		require.Zero(t, m.Undecided()+int64(m.countKeys(keyPrepared)), name)
		m.close()
	}
}

func TestAnUndecidedMessageOutlivesTheLogAndKeepsItsGroupFromLeaving(t *testing.T) {
	m := newMachine(t)
	defer m.close()
	m.write(1, prepared("id"), Check{Position: 1, NextAt: 20, Asked: true})
	filler := keyed("other", "", "")
	filler.Messages[0].Body = make([]byte, 10<<10)
	for range 5 {
		m.write(1, filler)
	}
	plan, err := m.PlanExpiry(Horizon{StoredBefore: 100})
	require.NoError(t, err)
	m.write(100, plan.Expire)
	freed, err := m.Reclaim(plan.Frontier)
	require.NoError(t, err)
	require.Positive(t, freed)
	m.reopen()

	remains, err := m.Remains(0)
	require.NoError(t, err)
	require.EqualValues(t, 1, remains.Undecided)
	require.Empty(t, m.DueTransactions(19, 10))
	require.Equal(t, []Transaction{{Position: 1, Producers: "p", Topic: "t", PreparedAt: 1, CheckAt: 20, Checks: 1}}, m.DueTransactions(20, 10))
	_, published, err := m.Lookup(m.write(101, m.decision(1, Committed))[0].Position)
	require.NoError(t, err)
	require.Equal(t, "id", string(published.ID))
}

func TestTransactionsAreBoundedAndGoWithTheirTopic(t *testing.T) {
	m := newMachine(t)
	defer m.close()
	for range maxTwins {
		require.NoError(t, m.write(1, prepared("id"))[0].Refusal)
	}
	require.ErrorIs(t, m.write(1, prepared("id"))[0].Refusal, ErrTooManyTransactions)
	require.Len(t, m.DueTransactions(10, 7), 7)
	m.write(2, DeleteTopic{Name: "t"}, CreateTopic{Name: "t", Spec: TopicSpec{Queues: 2}}, m.decision(1, Committed), Check{Position: 2})
	require.Zero(t, m.Totals().Messages)
	require.EqualValues(t, maxTwins-2, m.Undecided())
}

// Whether a transaction, a lock or a track has been through a checkpoint must not show in what follows.
func TestAReplicaThatRestartsAgreesWithOneThatDoesNot(t *testing.T) {
	delayed := keyed("t", "late", "")
	delayed.DueAt = 1000
	lock := Lock{Member: Member{Group: "g", Client: "c"}, Cohort: 1, Queues: []QueueName{mixedQueue}}
	records := []Record{
		prepared("id"), prepared("id"), prepared("other"), delayed, keyed("t", "plain", "key"),
		Subscribe{Topic: "t", Group: "g"}, lock, Lock{Member: Member{Group: "g", Client: "d"}, Cohort: 2, Queues: lock.Queues}, SweepLocks{},
		Attend{Topic: "t", Group: "g", Cohort: 1, Filter: AnyTag("a")}, Attend{Topic: "t", Group: "g", Cohort: 2, Filter: AnyTag("b"), Present: []CohortID{1}},
		Commit{Group: "g", Queue: mixedQueue, Offset: 1, Cohort: 1}, Commit{Group: "g", Queue: mixedQueue, Offset: 1},
		Check{Position: 3, NextAt: 50, Asked: true}, Decide{Position: 3}, recalling{timerID: timerID{1000, 4}, found: true}, &Firing{},
		Decide{Position: 1, Verdict: Committed, Send: keyed("t", "id", "")}, Decide{Position: 2, Verdict: CommittedWhenAsked, Send: keyed("t", "id", "")},
	}
	rapid.Check(t, func(t *rapid.T) {
		steady, restless := newMachine(t), newMachine(t)
		defer steady.close()
		defer restless.close()
		for i, record := range slices.Concat(records[:6], rapid.SliceOfN(rapid.SampledFrom(records), 0, 20).Draw(t, "records")) {
			steady.write(int64(i), record)
			if restless.write(int64(i), record); i%5 == 4 {
				restless.reopen()
			}
		}
		want, err := steady.Digest()
		require.NoError(t, err)
		got, err := restless.Digest()
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}
