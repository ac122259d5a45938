package broker_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
)

// On 64 MiB, room is short below 26.7 MiB, crowded below 20, and sends stop below 16.

// forever keeps age from deleting anything.
var forever = broker.Options{Retention: 1000 * time.Hour, MaxDiskBytes: 64 * mib}

const bulkBytes = 100 * kib

func (h *harness) takes(topic string) func() bool {
	return func() bool { return h.try(sendOf(topic, "probe")).Refusal == nil }
}

// leave sets the volume's free space, and waits until the broker has measured it.
func (h *harness) leave(bytes int64) {
	h.t.Helper()
	h.setAvailable(uint64(bytes))
	h.runUntil("the volume is measured", func() bool { return h.Status().FreeBytes == bytes })
}

func (h *harness) hasReserve() bool {
	_, err := h.disk.Stat("broker/reserve")
	return err == nil
}

func TestConsumedMessagesMakeRoomForSends(t *testing.T) {
	h := newHarnessWith(t, forever)
	h.send(sendOf("unsubscribed", "kept"))
	h.send(sendOf("behind", "kept"))
	h.commit("slow", "behind", 0)
	const n = 2 * 64 * mib / bulkBytes
	for i := range n {
		send := sendOf("t", numbered(i, bulkBytes))
		if h.try(send).Refusal != nil { // the test can outrun the janitor
			h.runUntil("there is room", func() bool { return h.try(send).Refusal == nil })
		}
		h.commit("g", "t", store.Offset(i+1))
		require.LessOrEqual(t, h.Status().UsedBytes, forever.MaxDiskBytes)
	}
	require.Positive(t, h.metric("expired_messages_total", "room"))
	require.Zero(t, h.metric("expired_messages_total", "age"))
	require.Equal(t, []string{"kept"}, h.read("unsubscribed"))
	require.Equal(t, []string{"kept"}, h.read("behind"))
}

func TestABacklogFillsTheDiskAndConsumingFreesIt(t *testing.T) {
	h := newHarnessWith(t, forever)
	h.subscribe(store.Subscribe{Topic: "t", Group: "slow"})
	sent := 0
	for ; h.try(sendOf("t", numbered(sent, bulkBytes))).Refusal == nil; sent++ {
		require.Less(t, sent*bulkBytes, 48*mib)
	}
	require.Greater(t, sent*bulkBytes, 28*mib)
	require.Positive(t, h.metric("refused_writes_total", "disk_full"))

	h.restartAfter(0)
	bodies := h.read("t")
	require.Len(t, bodies, sent)
	for i, body := range bodies {
		require.True(t, body == numbered(i, bulkBytes), i)
	}
	h.commit("slow", "t", store.Offset(sent))
	h.runUntil("there is room", func() bool { return h.Status().FreeBytes > 24*mib && !h.Status().Refusing })
	h.send(sendOf("t", numbered(sent, bulkBytes)))
}

func TestABacklogIsNamedBeforeAnySendIsRefused(t *testing.T) {
	h := newHarnessWith(t, forever)
	h.subscribe(store.Subscribe{Topic: "t", Group: "slow"})
	const sent = 26 * mib / bulkBytes
	for i := range sent {
		h.send(sendOf("t", numbered(i, bulkBytes)))
	}
	h.runUntil("the backlog is measured", func() bool {
		_, largest := h.Filling()
		return largest.Group == "slow" && largest.Topic == "t"
	})
	require.False(t, h.Status().Refusing)
	require.EqualValues(t, sent, h.Lag())

	h.leave(18 * mib)
	h.runUntil("it warns", func() bool {
		filling, _ := h.Filling()
		return filling
	})
}

func TestEachStepOfAFillingVolume(t *testing.T) {
	h := newHarnessWith(t, forever)
	h.subscribe(store.Subscribe{Topic: "hog", Group: "slow"})
	for i := range 100 {
		h.send(sendOf("hog", numbered(i, bulkBytes)))
	}
	retry := broker.Retry{Message: store.Message{Body: []byte("x")}, DeadTopic: "dead"}
	consume := func(offset store.Offset) {
		require.Equal(t, numbered(int(offset), bulkBytes), h.pull(pullOf("hog", offset)).bodies[0])
		h.commit("slow", "hog", offset+1)
	}

	h.leave(18 * mib)
	h.runUntil("the hog is refused", func() bool { return !h.takes("hog")() })
	refusal := h.try(sendOf("hog", "x")).Refusal
	require.ErrorIs(t, refusal, broker.ErrDiskFull)
	require.Regexp(t, `group "slow" has yet to consume .* MiB of topic "hog"`, refusal.Error())
	h.send(sendOf("modest", "x"))
	require.True(t, h.Status().Refusing)

	h.leave(12 * mib)
	h.await("every topic is refused", func() bool { return !h.takes("modest")() })
	require.ErrorContains(t, h.try(sendOf("modest", "x")).Refusal, "12 MiB are free")
	require.NoError(t, h.retry(retry))
	consume(0)

	h.leave(6 * mib)
	h.await("retries are refused", func() bool { return h.retry(retry) != nil })
	require.ErrorIs(t, h.retry(retry), broker.ErrDiskFull)
	consume(1)

	require.True(t, h.hasReserve())
	h.setAvailable(mib)
	h.runUntil("the reserve is given up", func() bool { return !h.hasReserve() })
	consume(2)

	h.cutPower()
	require.EqualValues(t, 3, h.resume("slow", queueOf("hog")))
	require.ErrorIs(t, h.try(sendOf("modest", "x")).Refusal, broker.ErrDiskFull)

	h.setAvailable(gib)
	h.runUntil("all is well", func() bool { return h.hasReserve() && !h.Status().Refusing })
	h.send(sendOf("hog", "x"))
}

func TestAVolumeThatFillsUnannouncedLosesNothing(t *testing.T) {
	h := newHarnessWith(t, forever)
	h.onLog(errorfs.OpCreate, func() error { return syscall.ENOSPC })
	var refusal error
	sent := -1
	for ; refusal == nil; sent++ {
		refusal = h.try(sendOf("t", numbered(sent+1, bulkBytes))).Refusal
	}
	require.ErrorIs(t, refusal, broker.ErrDiskFull)
	require.Len(t, h.read("t"), sent)
	require.Empty(t, h.Failed())

	h.fault.Store(nil)
	h.runUntil("sends resume", func() bool { return h.try(sendOf("t", numbered(sent, bulkBytes))).Refusal == nil })
	h.cutPower()
	require.Len(t, h.read("t"), sent+1)
}

func TestATinyDiskIsRefused(t *testing.T) {
	h := newHarness(t)
	require.NoError(t, h.stop())
	h.opts.MaxDiskBytes = 63 * mib
	require.ErrorContains(t, h.open(), "needs a disk of 64 MiB or more")
}

func TestABurstTakesNoMoreDiskThanItNeeds(t *testing.T) {
	h := newHarnessWith(t, forever)
	const n = 20
	done := make(confirmations, n)
	for i := range n {
		require.NoError(t, h.Send(sendOf("t", numbered(i, mib)), done, 0))
	}
	h.Flush()
	for range n {
		require.NoError(t, receive(t, done).Refusal)
	}
	for _, name := range h.segments() {
		info, err := h.disk.Stat(logDir + "/" + name)
		require.NoError(t, err)
		require.Less(t, info.Size(), int64(2*mib))
	}
	require.LessOrEqual(t, len(h.segments()), n+1)
}
