package store

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSendsAmongManyTopicsReachTheirOwnQueues(t *testing.T) {
	m := newMachine(t)
	defer m.close()
	send := func(topic, body string) *Send {
		return &Send{Topic: []byte(topic), Create: TopicSpec{Queues: 2}, Queue: 1, Messages: []Message{{Body: []byte(body)}}}
	}
	want := map[string][]string{}
	for round := range 3 {
		var records []Record
		for i := range coldTopics + 100 {
			// One queue gets several blocks between two saves.
			for _, topic := range []string{fmt.Sprint("t", i), "busy"} {
				body := fmt.Sprint(round, "/", i)
				records, want[topic] = append(records, send(topic, body)), append(want[topic], body)
			}
		}
		records, want["t7"] = append(records, DeleteTopic{"t7"}, send("t7", "anew")), []string{"anew"}
		if m.write(1, records...); round == 1 {
			m.reopen()
		}
		for topic, bodies := range want {
			queue := QueueName{topic, 1}
			bounds, err := m.Bounds(queue)
			require.NoError(t, err)
			var got []string
			for offset := bounds.Min; offset < bounds.Next; {
				var page Page
				require.NoError(t, m.Read(Query{From: queue, Offset: offset, MaxMessages: 100, MaxBytes: 1 << 20}, &page))
				require.NotEmpty(t, page.Messages)
				for _, message := range page.Messages {
					got, offset = append(got, string(message.Body)), offset+1
				}
			}
			require.Equal(t, bodies, got, topic)
		}
	}
}

func TestACheckpointOfVeryManyQueuesKeepsAll(t *testing.T) {
	m := newMachine(t)
	defer m.close()
	const queues = 60_000
	records := make([]Record, queues)
	for i := range records {
		records[i] = &Send{Topic: fmt.Append(nil, "t", i/100), Create: TopicSpec{Queues: 100}, Queue: i % 100, Messages: []Message{{Body: fmt.Append(nil, i)}}}
	}
	m.write(1, records...)
	m.reopen()
	require.Equal(t, Totals{Topics: queues / 100, Messages: queues}, m.Totals())
	_, last, err := m.Lookup(queues)
	require.NoError(t, err)
	require.Equal(t, fmt.Sprint(queues-1), string(last.Body))
}
