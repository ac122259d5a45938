package store

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/dataplane/kv"
)

func keyed(topic, id, keys string) *Send {
	m := Message{ID: []byte(id), Properties: Properties{}.Append([]byte(KeysProperty), []byte(keys)), Body: []byte("body")}
	return &Send{Topic: []byte(topic), Create: TopicSpec{Queues: 2}, AnyQueue: true, Messages: []Message{m}}
}

func (m *machine) search(search Search) (positions []Position) {
	search.MaxBytes = 1 << 20
	found, err := m.Search(search)
	require.NoError(m.t, err)
	for _, f := range found {
		positions = append(positions, f.Position)
	}
	return positions
}

func (m *machine) seal() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.keys.entries) > 0 {
		m.sealKeys()
	}
	require.NoError(m.t, m.save())
}

func (m *machine) countKeys(prefix byte) (count int) {
	require.NoError(m.t, kv.Scan(m.db, []byte{prefix}, []byte{prefix + 1}, func(_, _ []byte) error {
		count++
		return nil
	}))
	return count
}

func TestSearchAgreesWithAScan(t *testing.T) {
	type sent struct {
		topic, id string
		keys      []string
		at        int64
	}
	topics, words := rapid.SampledFrom([]string{"t", "u"}), rapid.SampledFrom([]string{"a", "b", "ab", ""})
	rapid.Check(t, func(t *rapid.T) {
		m := newMachine(t)
		defer m.close()
		var all []sent
		for at := range rapid.Int64Range(1, 30).Draw(t, "messages") {
			s := sent{topics.Draw(t, "topic"), words.Draw(t, "id"), rapid.SliceOfN(words, 0, 3).Draw(t, "keys"), at}
			m.write(at, keyed(s.topic, s.id, strings.Join(s.keys, " ")))
			switch all = append(all, s); rapid.IntRange(0, 30).Draw(t, "upkeep") {
			case 29:
				m.reopen()
			case 30:
				m.seal()
			}
		}
		search := Search{
			Topic: topics.Draw(t, "in"), Key: rapid.SampledFrom([]string{"a", "b", "ab", "c"}).Draw(t, "key"), OnlyID: rapid.Bool().Draw(t, "onlyID"),
			From: rapid.Int64Range(0, 10).Draw(t, "from"), To: rapid.Int64Range(5, 40).Draw(t, "to"), MaxMessages: rapid.IntRange(1, 8).Draw(t, "max"),
		}
		var want []Position
		for i, s := range slices.Backward(all) {
			if s.topic == search.Topic && search.From <= s.at && s.at <= search.To && len(want) < search.MaxMessages &&
				(s.id == search.Key || !search.OnlyID && slices.Contains(s.keys, search.Key)) {
				want = append(want, Position(i+1))
			}
		}
		require.Equal(t, want, m.search(search))
	})
}

func TestMergedGenerationsAnswerAsBefore(t *testing.T) {
	m := newMachine(t)
	defer m.close()
	const count = mergedGenerations + 3
	var common []Position
	for i := range count {
		m.write(int64(i), keyed("t", fmt.Sprint("id", i), "common"))
		m.seal()
		common = append([]Position{Position(i + 1)}, common...)
	}
	check := func(generations int) {
		require.Len(t, m.keys.sealed, generations)
		for i := range count {
			require.Equal(t, []Position{Position(i + 1)}, m.search(Search{Key: fmt.Sprint("id", i), To: count, MaxMessages: 2}))
		}
		require.Equal(t, common, m.search(Search{Topic: "t", Key: "common", To: count, MaxMessages: count}))
		require.Equal(t, []Position{21, 20}, m.search(Search{Topic: "t", Key: "common", From: 19, To: 20, MaxMessages: 5}))
	}
	require.NoError(t, m.MergeKeys(mergedGenerations))
	check(count)
	require.NoError(t, m.MergeKeys(count))
	check(4)
	m.reopen()
	check(4)
	require.Equal(t, 4+256*count, m.countKeys(keyGeneration))
	require.NoError(t, m.trimKeys(m.log.End()))
	require.Zero(t, m.countKeys(keyGeneration))
}

func TestAKeyOfVeryManyMessagesIsNotMergedIntoOneBlock(t *testing.T) {
	m := newMachine(t)
	defer m.close()
	for i := range mergedGenerations + 1 {
		m.write(int64(i), keyed("t", "", strings.Repeat("k ", 20_000)))
		m.seal()
	}
	m.reopen()
	require.NoError(t, m.MergeKeys(math.MaxInt64))
	require.NoError(t, kv.Scan(m.db, []byte{keyGeneration}, []byte{keyGeneration + 1}, func(_, bucket []byte) error {
		require.Less(t, len(bucket), mergeStepBytes)
		return nil
	}))
}

func TestTheIndexShrinksWithTheLogButKeepsWhatIsHeld(t *testing.T) {
	m := newMachine(t)
	defer m.close()
	find := func(topic, key string) []Position {
		return m.search(Search{Topic: topic, Key: key, To: math.MaxInt64, MaxMessages: 10})
	}
	expire := func() {
		plan, err := m.PlanExpiry(Horizon{StoredBefore: 100})
		require.NoError(t, err)
		m.write(100, plan.Expire)
		for freed := int64(1); freed > 0; {
			freed, err = m.Reclaim(plan.Frontier)
			require.NoError(t, err)
		}
		m.write(100, Barrier{})
		m.reopen()
	}
	m.write(1, keyed("held", "id", "key"), Subscribe{Topic: "held", Group: "g"})
	var keys []string
	for i := range 4000 {
		keys = append(keys, fmt.Sprint(i))
	}
	for range generationEntries/len(keys) + 20 {
		m.write(1, keyed("t", "", strings.Join(keys, " ")))
	}
	m.reopen()
	require.Equal(t, 257, m.countKeys(keyGeneration), "one generation is full")
	require.Len(t, find("t", "17"), 10)

	expire()
	require.Zero(t, m.countKeys(keyGeneration))
	require.Empty(t, find("t", "17"))
	require.Equal(t, []Position{1}, find("held", "id"))
	require.Equal(t, []Position{1}, find("held", "key"))

	m.write(100, Commit{Group: "g", Queue: QueueName{"held", 0}, Offset: 1}, Commit{Group: "g", Queue: QueueName{"held", 1}, Offset: 1})
	expire()
	require.Empty(t, find("held", "key"))
	require.Zero(t, m.countKeys(keyMovedKey))
}
