package broker_test

import (
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/replica"
)

func (h *harness) putTopic(name string, queues int, settings catalogue.TopicSettings) {
	require.NoError(h.t, h.PutTopics(store.PutTopic{Name: name, Spec: store.TopicSpec{Queues: queues}, Settings: settings}))
}

func (h *harness) reset(topic string, target broker.Target) {
	plan, err := h.PlanReset("g", topic, target)
	require.NoError(h.t, err)
	require.NoError(h.t, h.Reset(plan))
}

func (h *harness) progressOf(group, topic string) broker.Progress {
	all, err := h.Progress(group, topic)
	require.NoError(h.t, err)
	require.Len(h.t, all, 1)
	return all[0]
}

func TestSettingsAreEnforcedAndSurviveAPowerCut(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "a"))
	h.sendDelayed("t", "accepted before", time.Second)
	h.putTopic("t", 4, catalogue.TopicSettings{NoSend: true})
	h.putTopic("narrow", 8, catalogue.TopicSettings{})
	h.putTopic("narrow", 2, catalogue.TopicSettings{WriteQueues: 2})
	h.cutPower()

	require.ErrorIs(t, h.try(sendOf("t", "b")).Refusal, store.ErrForbidden)
	h.runUntil("the delayed message is due", func() bool { return h.bounds("t").Next == 2 })
	info, _ := h.TopicInfo("narrow")
	require.Equal(t, 8, info.Spec.Queues, "a queue may hold messages")
	for range 50 {
		send := sendOf("narrow", "x")
		send.AnyQueue = true
		require.Less(t, h.send(send).Queue, 2)
	}

	parked := h.park(pullOf("t", 2), time.Minute)
	h.putTopic("t", 4, catalogue.TopicSettings{NoConsume: true})
	require.ErrorIs(t, receive(t, parked).err, store.ErrForbidden)
	h.putTopic("t", 4, catalogue.TopicSettings{})
	require.NoError(t, h.PutGroups(store.PutGroup{Name: "g", Settings: catalogue.ConsumerSettings{Paused: true}}))
	h.restartAfter(0)
	require.ErrorContains(t, h.pull(pullOf("t", 0)).err, "group g is paused")
	require.ErrorIs(t, h.PutTopics(store.PutTopic{Name: "t", Spec: store.TopicSpec{Queues: broker.MaxQueues + 1}}), broker.ErrBadSetting)
}

func TestATopicMadeAgainOwesNothingToTheDeletedOne(t *testing.T) {
	for name, interrupt := range map[string]func(*harness){"power cut": (*harness).cutPower, "restart": func(h *harness) { h.restartAfter(0) }} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			old := h.send(sendOf("t", "a", "b", "c"))
			h.sendDelayed("t", "soon", 2*time.Second)
			h.sendDelayed("t", "next year", 365*24*time.Hour)
			h.sendDelayed("other", "kept", time.Hour)
			h.commit("g", "t", 2)
			interrupt(h)
			h.send(sendOf("t", "d"))
			parked := h.park(pullOf("t", 4), time.Minute)

			require.NoError(t, h.DeleteTopic("t"))
			require.ErrorIs(t, receive(t, parked).err, store.ErrNoTopic)
			interrupt(h)
			require.Empty(t, h.GroupsOf("t"))
			require.EqualValues(t, 4, h.send(sendOf("t", "new")).Offset, "a consumer with an old offset must not skip it")
			h.sendDelayed("t", "new and delayed", 3*time.Second)
			interrupt(h)

			h.runUntil("only the other topic's timer is left", func() bool {
				left, err := h.Remains()
				return err == nil && left.Timers == 1
			})
			require.Equal(t, []string{"new", "new and delayed"}, h.read("t"))
			require.EqualValues(t, 4, h.resume("newcomer", queueOf("t")))
			_, _, err := h.Lookup(old.Position)
			require.ErrorIs(t, err, store.ErrNoMessage)
		})
	}
}

func TestDeletingATopicFreesTheDisk(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("small", "at the head of the log"))
	for i := range 100 {
		h.send(sendOf("big", numbered(i, 100*kib)))
	}
	require.Greater(t, len(h.segments()), 8)
	require.NoError(t, h.DeleteTopic("big"))
	h.runUntil("the segments are gone", func() bool { return len(h.segments()) <= 2 })
	require.Equal(t, []string{"at the head of the log"}, h.read("small"))

	// Its message has been moved out of the log by now.
	require.NoError(t, h.DeleteTopic("small"))
	h.restartAfter(0)
	require.Zero(t, h.Status().Messages)
}

func TestADeletedGroupHoldsNothing(t *testing.T) {
	h := newHarnessWith(t, briefly)
	h.send(sendOf("t", "a", "b", "c"))
	for _, reader := range []string{"kept", "purged", "purged@member", "purged-not"} {
		h.commit(reader, "t", 1)
	}
	require.NoError(t, h.DeleteGroup("kept", false))
	require.NoError(t, h.DeleteGroup("purged", true))
	h.restartAfter(0)
	require.Equal(t, []string{"purged-not"}, h.Groups())
	require.EqualValues(t, 1, h.resume("kept", queueOf("t")))
	require.EqualValues(t, 0, h.resume("purged", queueOf("t")))

	h.commit("purged-not", "t", 3)
	left, err := h.Remains()
	require.NoError(t, err)
	require.Zero(t, left.Unconsumed)
	h.commit("kept", "t", 1)
	require.Equal(t, []string{"kept", "purged-not"}, h.GroupsOf("t"))
}

func TestAResetOutlastsARunningConsumer(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "a"))
	h.clock.Advance(time.Second)
	second := h.clock.Now().UnixMilli()
	h.send(sendOf("t", "b", "c"))
	h.commit("g", "t", 3)
	parked := h.park(pullOf("t", 3), time.Minute)

	h.reset("t", broker.Target{Millis: second})
	require.EqualValues(t, 1, receive(t, parked).next)
	h.commit("g", "t", 3) // the consumer has yet to act on it
	h.cutPower()
	h.commit("g", "t", 3)
	require.Equal(t, broker.Progress{
		QueueName: queueOf("t"), Bounds: store.Bounds{Next: 3}, Offset: 1, Lag: 2, WaitingSince: second, DoneStoredAt: second - 1000,
	}, h.progressOf("g", "t"))
	require.EqualValues(t, 1, h.pull(pullOf("t", 3)).next)

	require.Equal(t, []string{"b", "c"}, h.pull(pullOf("t", 1)).bodies)
	require.EqualValues(t, 3, h.pull(pullOf("t", 3)).next)
	h.commit("g", "t", 2)
	h.reset("t", broker.Target{Millis: second + 1, OnlyBack: true})
	require.EqualValues(t, 1, h.progressOf("g", "t").Lag)
	h.reset("t", broker.Target{Millis: second + 1})
	require.Zero(t, h.progressOf("g", "t").Lag)

	_, err := h.PlanReset("mistyped", "t", broker.Target{})
	require.ErrorIs(t, err, store.ErrNoGroup)
	_, err = h.PlanReset("g", "t", broker.Target{Queues: []int{1}})
	require.ErrorIs(t, err, store.ErrNoQueue)
}

type leasedCount chan int

func (leasedCount) Congested() bool                        { return false }
func (leasedCount) Gone() bool                             { return false }
func (c leasedCount) Receive(d *store.Delivery, err error) { c <- len(d.Messages) }

func TestALeasedGroupsLagLeavesOutWhatIsAcked(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "a", "b", "c", "d", "e"))
	take := func(n int) int {
		got := make(leasedCount, 1)
		want := store.Want{Topic: "t", Group: "g", Start: store.StartEarliest, Consumer: "c", Last: -1, MaxMessages: n, MaxBytes: mib}
		require.NoError(t, h.Lease(broker.Lease{Want: want, Receiver: got}))
		return receive(t, got)
	}
	require.Equal(t, 3, take(3))
	require.NoError(t, h.settle(func(c broker.Confirmer) error {
		return h.AckRange(store.AckRange{Topic: "t", Group: "g", Consumer: "c", First: 0, Last: 0}, c, 0)
	}).Refusal)
	p := h.progressOf("g", "t")
	require.Equal(t, [2]int64{4, 2}, [2]int64{p.Lag, p.Leased})
	require.Equal(t, []string{"c"}, h.LiveConsumers("g"))

	h.reset("t", broker.Target{})
	p = h.progressOf("g", "t")
	require.Equal(t, [2]int64{5, 0}, [2]int64{p.Lag, p.Leased})
}

func TestTrafficIsCountedOverWindows(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "before the restart"))
	h.restartAfter(0)
	stored, delivered := broker.Flow{Topic: "t"}, broker.Flow{Kind: broker.Delivered, Topic: "t", Group: "g"}
	messagesOver := func(flow broker.Flow, span time.Duration) int64 { return h.Traffic(flow, span)[0].Messages }

	h.send(sendOf("t", "a", "b", "c"))
	h.pull(pullOf("t", 2))
	require.EqualValues(t, 3, messagesOver(stored, time.Minute))
	require.Equal(t, broker.Count{Messages: 2, Bytes: 2}, h.Traffic(delivered, time.Minute)[0].Count)
	h.runUntil("the minute has passed", func() bool { return messagesOver(stored, time.Minute) == 0 })
	require.Zero(t, messagesOver(delivered, time.Minute))

	require.NoError(t, h.DeleteTopic("t"))
	h.send(sendOf("t", "d"))
	h.send(sendOf("u", "e"))
	require.EqualValues(t, 1, messagesOver(stored, time.Minute))
	require.EqualValues(t, 4, messagesOver(stored, 24*time.Hour))
	counts, _ := h.Counts()
	require.EqualValues(t, 5, counts[broker.Flow{}].Messages)
	require.EqualValues(t, 2, counts[broker.Flow{Kind: broker.Delivered}].Messages)
}

// BenchmarkCountingAPull is all that counting costs, since sends are counted from the size of their queues.
func BenchmarkCountingAPull(b *testing.B) {
	var lone loneLeader
	disk := vfs.NewMem()
	disk.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: gib, AvailBytes: gib})
	host, err := broker.Start(env.Env{Clock: clockwork.NewRealClock(), FS: disk}, "broker", broker.Options{
		Retention: time.Hour, Observer: &lone, Group: replica.Config{Name: "n0", Address: "127.0.0.1:0"},
	})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, host.Close()) })
	page := make([]store.Stored, 32)
	for b.Loop() {
		lone.broker.CountMessages(broker.Flow{Kind: broker.Delivered, Topic: "orders", Group: "billing"}, page...)
	}
}
