package store

import (
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// fire applies firings until no timer is due, and returns how many it took.
func (m *machine) fire(now int64, maxBytes int) (firings int) {
	for ; ; firings++ {
		var f Firing
		due, err := m.DueTimers(now, maxBytes, &f)
		require.NoError(m.t, err)
		if !due {
			return firings
		}
		m.write(now, &f)
	}
}

func TestABurstFiresInPartsAndMissesNoTimer(t *testing.T) {
	m := newMachine(t)
	defer m.close()
	const burst = 5 * manyTimers
	for range 5 {
		m.write(1, slices.Repeat([]Record{sendOne(FromProducer, 20)}, manyTimers)...)
	}
	m.write(1, sendOne(FromProducer, 21))
	require.Zero(t, m.fire(19, 12<<10))
	require.Greater(t, m.fire(20, 12<<10), 3)
	require.EqualValues(t, burst, m.Count(QueueName{Topic: "t"}, 0))
	m.reopen()
	require.EqualValues(t, 1, m.remains(0).Timers)
}

// Leaders plan firings and recalls, and these are applied late, twice or never, under clocks that disagree.
func TestATimerFiresOnceUnlessItIsRecalled(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newMachine(t)
		defer m.close()
		var sent []Recall
		var planned []Record
		recalls, recalled := map[int]string{}, map[string]bool{}
		clock := rapid.Int64Range(1, 8)
		t.Repeat(map[string]func(*rapid.T){
			"send": func(t *rapid.T) {
				c, stamp := Recall{Topic: "t", ID: strconv.Itoa(len(sent))}, clock.Draw(t, "stamp")
				send := keyed("t", c.ID, "")
				send.AnyQueue, send.DueAt = false, stamp+clock.Draw(t, "delay")
				c.DueAt, c.Position = send.DueAt, m.write(stamp, send)[0].Position
				sent = append(sent, c)
			},
			"plan a firing": func(t *rapid.T) {
				f := new(Firing)
				due, err := m.DueTimers(clock.Draw(t, "now"), rapid.IntRange(1, 200).Draw(t, "bytes"), f)
				if require.NoError(t, err); due {
					planned = append(planned, f)
				}
			},
			"plan a recall": func(t *rapid.T) {
				if len(sent) == 0 {
					t.Skip()
				}
				c := rapid.SampledFrom(sent).Draw(t, "message")
				record, err := m.PlanRecall(c)
				require.NoError(t, err)
				recalls[len(planned)], planned = c.ID, append(planned, record)
			},
			"apply": func(t *rapid.T) {
				if len(planned) == 0 {
					t.Skip()
				}
				i := len(planned) - 1 - rapid.IntRange(0, len(planned)-1).Draw(t, "age")
				if m.write(clock.Draw(t, "stamp"), planned[i])[0].Refusal == nil && recalls[i] != "" {
					recalled[recalls[i]] = true
				}
			},
			"reopen": func(*rapid.T) { m.reopen() },
		})
		if len(sent) == 0 {
			return
		}
		m.fire(100, 1<<10)
		var page Page
		require.NoError(t, m.Read(Query{From: QueueName{Topic: "t"}, MaxMessages: 1000, MaxBytes: 1 << 20}, &page))
		var want, got []string
		for _, c := range sent {
			if !recalled[c.ID] {
				want = append(want, c.ID)
			}
		}
		for _, message := range page.Messages {
			got = append(got, string(message.ID))
		}
		require.ElementsMatch(t, want, got)
	})
}
