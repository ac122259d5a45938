package store

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestPagesOfAConditionAreFullAndMissNothing(t *testing.T) {
	const count = 600
	m := newMachine(t)
	defer m.close()
	for i := range count {
		message := Message{Properties: Properties{}.Append([]byte("n"), []byte(strconv.Itoa(i*37%100))), Body: []byte("body")}
		m.write(1, &Send{Topic: []byte("t"), Create: TopicSpec{Queues: 1}, Messages: []Message{message}})
	}
	rapid.Check(t, func(t *rapid.T) {
		const ample = 1 << 20
		below := rapid.IntRange(0, 100).Draw(t, "below")
		filter, err := Where("n < " + strconv.Itoa(below))
		require.NoError(t, err)
		limits := rapid.SampledFrom([]int{1, 100, ample})
		query := Query{
			From: QueueName{Topic: "t"}, Filter: filter,
			MaxMessages: rapid.IntRange(1, 40).Draw(t, "messages"), MaxBytes: limits.Draw(t, "bytes"), SiftBytes: limits.Draw(t, "sift"),
		}
		var want, got []Offset
		for i := range count {
			if i*37%100 < below {
				want = append(want, Offset(i))
			}
		}
		for page := new(Page); query.Offset < count; query.Offset = page.Next {
			require.NoError(t, m.Read(query, page))
			require.LessOrEqual(t, len(page.Messages), query.MaxMessages)
			if query.MaxBytes == ample && query.SiftBytes == ample && page.Next < count {
				require.Len(t, page.Messages, query.MaxMessages)
			}
			for _, message := range page.Messages {
				got = append(got, message.Offset)
			}
		}
		require.Equal(t, want, got)
	})
}
