package catalogue

import (
	"encoding/hex"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// Few names and small numbers, so that entries collide and versions tie.
var (
	anyName  = rapid.SampledFrom([]string{"a", "b", "c"})
	anyNames = rapid.Map(rapid.SliceOfN(anyName, 0, 3), NameSet)
	anyEntry = rapid.Custom(func(t *rapid.T) Entry {
		name := func() string { return anyName.Draw(t, "name") }
		upTo := func(n int) int { return rapid.IntRange(0, n).Draw(t, "number") }
		deleted := Deletion{Count: uint64(upTo(2)), At: int64(upTo(1)), From: anyNames.Draw(t, "from")}
		switch upTo(4) {
		case 3:
			settings := ConsumerSettings{Version: uint64(upTo(2)), Paused: upTo(1) == 1, MaxFailures: int32(upTo(1)), Extra: name()}
			return ConsumerGroup{Name: name(), Settings: settings, Deleted: deleted, Purged: upTo(1) == 1}
		case 0:
			return Group{
				ID: name(), Name: name(), Life: uint64(upTo(1)), Version: uint64(upTo(2)), State: State(upTo(int(Removed))),
				JoinedAt: int64(upTo(1)), RemovedAt: int64(upTo(1)), Address: name(), PeerAddress: name(), Retention: time.Duration(upTo(1)),
			}
		case 1:
			queues := 1 + upTo(3)
			pin := Pin{Version: uint64(upTo(2)), Groups: anyNames.Draw(t, "pin"), Queues: upTo(queues)}
			if deleted.Count > 0 && upTo(1) == 1 {
				return Topic{Name: name(), Deleted: deleted}
			}
			return Topic{
				Name: name(), Queues: queues, DeadLetters: upTo(1) == 1, Pin: pin, Holders: anyNames.Draw(t, "holders"),
				Settings: TopicSettings{Version: uint64(upTo(2)), WriteQueues: upTo(2), NoSend: upTo(1) == 1}, Deleted: deleted,
			}
		case 2:
			return Standing{Topic: name(), Group: name(), Client: name(), Offline: upTo(1) == 1, Version: uint64(upTo(2))}
		default:
			return Subscription{Topic: name(), Group: name(), Start: Start(upTo(int(StartEarliest))), Since: int64(upTo(3)), SeenAt: int64(upTo(3))}.
				With(Cohort{ID: uint64(upTo(2)), Choice: name(), SeenAt: int64(upTo(3))})
		}
	})
)

func contents(c *Catalogue) map[Key]Entry {
	all := map[Key]Entry{}
	for _, e := range c.After(0) {
		all[e.Key()] = e
	}
	return all
}

// Copies take writes, pull pages from each other, and restart, in any order. When all have
// pulled to the end, each must equal one copy that took every write, in another order.
func TestCopiesConverge(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var copies [3]Catalogue
		var cursors [3][3]Revision
		var written []Entry
		pull := func(to, from, limit int) (moved bool) {
			var page []byte
			for revision, e := range copies[from].After(cursors[to][from]) {
				if limit--; limit < 0 {
					break
				}
				page, cursors[to][from] = Encode(page, e), revision
			}
			entries, err := Decode(page)
			require.NoError(t, err)
			for _, e := range entries {
				copies[to].Merge(e)
			}
			return len(entries) > 0
		}
		anyCopy := rapid.IntRange(0, len(copies)-1)
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				written = append(written, anyEntry.Draw(t, "entry"))
				copies[anyCopy.Draw(t, "at")].Merge(written[len(written)-1])
			},
			"pull": func(t *rapid.T) {
				pull(anyCopy.Draw(t, "to"), anyCopy.Draw(t, "from"), rapid.IntRange(1, 4).Draw(t, "limit"))
			},
			"restart": func(t *rapid.T) {
				at := anyCopy.Draw(t, "at")
				var saved []Saved
				for revision, e := range copies[at].After(0) {
					saved = append(saved, Saved{e, revision})
				}
				slices.Reverse(saved)
				copies[at], cursors[at] = Restore(copies[at].Head(), saved), [3]Revision{}
			},
		})
		for round, moved := 0, true; moved; round++ {
			require.Less(t, round, 10, "the copies keep changing each other")
			moved = false
			for to := range copies {
				moved = pull(to, (to+1)%len(copies), 1000) || moved
			}
		}
		var want Catalogue
		for _, e := range rapid.Permutation(written).Draw(t, "order") {
			want.Merge(e)
		}
		for i := range copies {
			require.Equal(t, contents(&want), contents(&copies[i]))
			require.Equal(t, want.Directory(), copies[i].Directory())
			require.Equal(t, want.Sum(), copies[i].Sum())
		}
		sum := want.Sum()
		_, changed := want.Merge(anyEntry.Draw(t, "one more"))
		require.Equal(t, changed, want.Sum() != sum)
	})
}

func TestATombstoneStandsUntilTheGroupIsTakenBack(t *testing.T) {
	var c Catalogue
	g := Group{ID: "1", Name: "a", State: Active}
	tombstone := g.In(Removed)
	c.Merge(tombstone)
	c.Merge(g.In(Draining).In(Active).In(Draining))
	require.Empty(t, c.Directory().Serving())
	c.Merge(tombstone.In(Active))
	c.Merge(tombstone)
	require.Len(t, c.Directory().Serving(), 1)
}

func TestOneGroupHoldsAName(t *testing.T) {
	var c Catalogue
	first := Group{ID: "z", Name: "a", State: Draining, JoinedAt: 5}
	for _, g := range []Group{
		{ID: "1", Name: "a", State: Removed}, {ID: "2", Name: "a", State: Joining}, {ID: "3", Name: "a", State: Active, JoinedAt: 6}, first,
	} {
		c.Merge(g)
	}
	holder, _ := c.Directory().Named("a")
	require.Equal(t, first, holder)
	require.Equal(t, Directory{first}, c.Directory().Serving())
}

func TestHistoryDoesNotGrowWithRewrites(t *testing.T) {
	var c Catalogue
	for seenAt := range int64(1000) {
		c.Merge(Subscription{Topic: "t", Group: "g", SeenAt: seenAt})
	}
	require.Less(t, len(c.history), 5)
	require.Len(t, maps.Collect(c.After(c.Head()-1)), 1)
	require.Empty(t, maps.Collect(c.After(c.Head())))
}

var samples = []Entry{
	Group{ID: "i", Name: "n", Life: 1, Version: 2, State: Draining, JoinedAt: 3, RemovedAt: 5, Address: "a", PeerAddress: "p", QMQAddress: "q", Retention: 4},
	Topic{Name: "t", Queues: 4, DeadLetters: true, Pin: Pin{Version: 5, Groups: []string{"a"}, Queues: 2}, Holders: []string{"a", "b"}},
	Subscription{Topic: "t", Group: "g", Start: StartLatest, Since: 1, SeenAt: 2},
	Standing{Topic: "t", Group: "g", Client: "c", Offline: true, Version: 2},
}

func TestTheFormatIsFixed(t *testing.T) {
	const want = "010169016e010202060a01610170017108" + "020174040105010161020201610162000000000000000000" + "030174016703020400" + "080174016701630102"
	require.Equal(t, want, hex.EncodeToString(Encode(nil, samples...)))
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(Encode(nil, samples...)))
	f.Add([]byte{byte(kindTopic), 0, 1, 0, 0, 0xff, 0xff, 0xff, 0xff, 0x7f})
	f.Fuzz(func(t *testing.T, encoded []byte) {
		entries, err := Decode(encoded)
		if err != nil {
			return
		}
		var c Catalogue
		for _, e := range entries {
			joined, _ := c.Merge(e)
			again, err := Decode(Encode(nil, joined))
			require.NoError(t, err)
			require.Equal(t, []Entry{joined}, again)
		}
	})
}
