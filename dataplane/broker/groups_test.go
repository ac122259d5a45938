package broker_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
)

// chooses stands for the answer that leaves the place to the consumer.
const chooses store.Offset = -1

func (h *harness) resume(group string, queue store.QueueName) store.Offset {
	cursor, known, err := h.Resume(group, queue)
	require.NoError(h.t, err)
	if !known {
		return chooses
	}
	return cursor.Offset
}

func TestStartRules(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("old", "expires"))
	h.restartAfter(2 * time.Hour)
	h.runUntil("the topic is old", h.emptied("old"))
	h.send(sendOf("old", "a", "b"))
	h.send(sendOf("young", "a", "b"))

	want := map[string]map[store.Start]store.Offset{
		"old":    {store.StartEarliest: 1, store.StartLatest: 3, store.StartChosen: chooses, store.StartUnstated: chooses},
		"young":  {store.StartEarliest: 0, store.StartLatest: 0, store.StartChosen: chooses, store.StartUnstated: 0},
		"unborn": {store.StartEarliest: 0, store.StartLatest: 0, store.StartChosen: chooses, store.StartUnstated: 0},
	}
	for topic, starts := range want {
		for start := range starts {
			h.subscribe(store.Subscribe{Topic: topic, Group: strconv.Itoa(int(start)), Start: start})
		}
		h.send(sendOf(topic, "sent between subscribing and asking"))
	}
	h.cutPower()
	for topic, starts := range want {
		for start, offset := range starts {
			require.Equal(t, offset, h.resume(strconv.Itoa(int(start)), queueOf(topic)), "topic %s, start %d", topic, start)
		}
		require.Equal(t, starts[store.StartUnstated], h.resume("stranger", queueOf(topic)), topic)
	}
}

// Left to choose, most consumers would skip to the end.
func TestACommitInOneQueueLeavesTheOthersStart(t *testing.T) {
	h := newHarness(t)
	send := sendOf("t", "a")
	send.Create.Queues, send.Queue = 2, 1
	h.send(send)
	h.commit("g", "t", 0)
	require.Zero(t, h.resume("g", store.QueueName{Topic: "t", Queue: 1}))
}

func TestCommits(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "a", "b", "c"))
	for _, c := range []struct{ commit, want store.Offset }{{2, 2}, {1, 1}, {99, 3}, {0, 0}} {
		h.commit("g", "t", c.commit)
		h.cutPower()
		require.Equal(t, c.want, h.resume("g", queueOf("t")))
	}
	h.NoteProgress(store.Commit{Group: "g", Queue: queueOf("t"), Offset: 2})
	require.EqualValues(t, 2, h.resume("g", queueOf("t")), "the answer includes what is not yet written")
	require.Zero(t, h.resume("other", queueOf("t")))
	require.ErrorIs(t, h.tryCommit("g", queueOf("other"), 0), store.ErrNoTopic)
}

// Progress may use the room that is kept for consuming, so it must not be a way to fill it.
func TestProgressInNoQueueIsNotLogged(t *testing.T) {
	h := newHarness(t)
	h.NoteProgress(store.Commit{Group: "g", Queue: queueOf(numbered(0, mib))})
	require.Zero(t, h.metric("pending_bytes", ""))
}

func TestARepeatedHeartbeatWritesNothing(t *testing.T) {
	h := newHarness(t)
	s := store.Subscribe{Topic: "t", Group: "g", Selector: store.Selector{Language: "TAG", Expression: "a"}}
	h.subscribe(s)
	h.Drain()
	require.NoError(t, h.Subscribe([]store.Subscribe{s}, nil))
	s.Selector.Expression = "b"
	require.ErrorIs(t, h.Subscribe([]store.Subscribe{s}, nil), broker.ErrStopping)
}

func TestSelectorsAndMembersAreRemembered(t *testing.T) {
	h := newHarness(t)
	stays, leaves := store.Member{Group: "g", Client: "stays"}, store.Member{Group: "g", Client: "leaves"}
	h.NoteMembership(store.Membership{Member: stays, Joined: true})
	h.NoteMembership(store.Membership{Member: leaves, Joined: true})
	h.NoteMembership(store.Membership{Member: leaves})
	want := store.Selector{Language: "TAG", Expression: "new"}
	h.subscribe(store.Subscribe{Topic: "t", Group: "g", Selector: store.Selector{Language: "TAG", Expression: "old"}})
	h.subscribe(store.Subscribe{Topic: "t", Group: "g", Selector: want})
	h.cutPower()
	h.restartAfter(0)
	got, _ := h.Selector("g", "t")
	require.Equal(t, want, got)
	require.Equal(t, []store.Member{stays}, h.Members())
}
