package store

import (
	"slices"
	"sort"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestASearchByTimeAgreesWithAScan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newMachine(t)
		defer m.close()
		var times []int64
		end := rapid.Int64Range(1, 20).Draw(t, "entries")
		for at := range end {
			count := rapid.IntRange(1, 300).Draw(t, "messages")
			send := sendOne(FromProducer, 0)
			send.Messages = slices.Repeat(send.Messages, count)
			m.write(2*at, send)
			if times = append(times, slices.Repeat([]int64{2 * at}, count)...); rapid.Bool().Draw(t, "save") {
				require.NoError(t, m.save())
			}
		}
		q, bounds, err := m.find(QueueName{Topic: "t"})
		require.NoError(t, err)
		bounds.Min = Offset(rapid.IntRange(0, len(times)).Draw(t, "min"))
		bounds.Next = Offset(rapid.IntRange(int(bounds.Min), len(times)).Draw(t, "next"))
		for at := range 2*end + 1 {
			got, err := m.Store.search(q, bounds, func(r ref) bool { return r.storedAt >= at })
			require.NoError(t, err)
			want := Offset(sort.Search(len(times), func(i int) bool { return times[i] >= at }))
			require.Equal(t, min(max(want, bounds.Min), bounds.Next), got)
		}
	})
}
