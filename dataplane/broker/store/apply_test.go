package store

import (
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/replica"
	"github.com/millrace/millrace/dataplane/wal"
)

// machine is a store over a log that holds bare batches.
type machine struct {
	*Store
	t   require.TestingT
	env env.Env
}

func newMachine(t require.TestingT) *machine {
	m := &machine{t: t, env: env.Env{Clock: clockwork.NewFakeClock(), FS: vfs.NewMem()}}
	log, err := wal.Open(m.env, "log", wal.Options{SegmentBytes: 16 << 10})
	require.NoError(t, err)
	m.Store, err = Open(m.env, "checkpoint", log)
	require.NoError(t, err)
	return m
}

func (m *machine) close() {
	require.NoError(m.t, m.Close())
	require.NoError(m.t, m.log.Close())
}

func (m *machine) reopen() {
	_, err := m.Checkpoint()
	require.NoError(m.t, err)
	require.NoError(m.t, m.Close())
	m.Store, err = Open(m.env, "checkpoint", m.log)
	require.NoError(m.t, err)
}

func (m *machine) apply(data []byte) (effects Effects, err error) {
	at, err := m.log.Append(data)
	require.NoError(m.t, err)
	require.NoError(m.t, m.log.Sync())
	entry := replica.Entry{Data: data, DataAt: at.Payload()}
	entry.Index, entry.Term, entry.Record = m.Applied().Index+1, 1, at
	err = m.Apply(entry, &effects)
	return effects, err
}

func (m *machine) write(stamp int64, records ...Record) []Outcome {
	effects, err := m.apply(sealed(stamp, records...))
	require.NoError(m.t, err)
	return effects.Outcomes
}

func TestSendsRoundTripAcrossCheckpoints(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newMachine(t)
		defer m.close()
		var want [3][]Stored
		var position Position
		var clock int64
		for range rapid.IntRange(1, 12).Draw(t, "entries") {
			send := &Send{Topic: []byte("t"), Create: TopicSpec{Queues: len(want)}, Queue: rapid.IntRange(0, len(want)-1).Draw(t, "queue")}
			send.Messages = rapid.SliceOfN(rapid.Custom(drawMessage), 1, 4).Draw(t, "messages")
			stamp := rapid.Int64Range(0, 1<<42).Draw(t, "stamp") // it may go back
			m.write(stamp, send)
			clock = max(clock, stamp)
			for _, message := range send.Messages {
				position++
				want[send.Queue] = append(want[send.Queue], Stored{Message: message, Offset: Offset(len(want[send.Queue])), Position: position, StoredAt: clock})
			}
			if rapid.IntRange(0, 5).Draw(t, "reopen") == 0 {
				m.reopen()
			}
		}
		for queue, messages := range want {
			var page Page
			require.NoError(t, m.Read(Query{From: QueueName{"t", queue}, MaxMessages: 100, MaxBytes: 1 << 20}, &page))
			require.Equal(t, messages, page.Messages)
			for _, message := range messages {
				_, got, err := m.Lookup(message.Position)
				require.NoError(t, err)
				require.Equal(t, message, got)
			}
		}
	})
}

func TestAStalePlanDeletesNothingThatIsNeeded(t *testing.T) {
	m := newMachine(t)
	defer m.close()
	m.write(1, &Send{Topic: []byte("t"), Create: TopicSpec{Queues: 1}, Messages: []Message{goldenMessage, goldenMessage}})
	plan, err := m.PlanExpiry(Horizon{StoredBefore: 5, LiveSince: 5})
	require.NoError(t, err)
	require.EqualValues(t, 2, plan.Messages)
	m.write(10, Commit{Group: "late", Queue: QueueName{Topic: "t"}, Offset: 1}, plan.Expire)
	bounds, err := m.Bounds(QueueName{Topic: "t"})
	require.NoError(t, err)
	require.Equal(t, Bounds{Min: 1, Next: 2}, bounds)
}

func TestCatalogueLimits(t *testing.T) {
	for _, c := range []struct {
		limit  int
		record func(name string) Record
		want   error
	}{
		{MaxTopics, func(name string) Record { return CreateTopic{Name: name, Spec: TopicSpec{Queues: 1}} }, ErrTooManyTopics},
		{MaxSubscriptions, func(name string) Record { return Subscribe{Topic: "t", Group: name} }, ErrTooManySubscriptions},
	} {
		var b Batch
		for i := range c.limit + 1 {
			b.Add(c.record(string([]byte{byte(i >> 16), byte(i >> 8), byte(i)})))
		}
		m := newMachine(t)
		effects, err := m.apply(b.Seal(1))
		require.NoError(t, err)
		require.NoError(t, effects.Outcomes[c.limit-1].Refusal)
		require.ErrorIs(t, effects.Outcomes[c.limit].Refusal, c.want)
		require.NoError(t, m.write(2, c.record("\x00\x00\x00"))[0].Refusal, "one that exists is not one more")
		m.close()
	}
}

// Any entry is either refused and never saved, or leaves a state that survives a checkpoint.
func FuzzApply(f *testing.F) {
	whole := sealed(1000, everyKind()...)
	f.Add(whole)
	f.Add(whole[:len(whole)-1])
	f.Add(sealed(1, everyKind()...)) // the send is delayed
	f.Add([]byte{batchFormat + 1})
	f.Add(append(sealed(1, Barrier{}), 99, 0, 0, 0, 0))
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) == 0 {
			return
		}
		m := newMachine(t)
		defer m.close()
		m.write(1000, everyKind()...)
		if _, err := m.apply(data); err != nil {
			_, err = m.Checkpoint()
			require.Error(t, err)
			return
		}
		totals, members := m.Totals(), m.Members()
		m.reopen()
		require.Equal(t, totals, m.Totals())
		require.ElementsMatch(t, members, m.Members())
	})
}
