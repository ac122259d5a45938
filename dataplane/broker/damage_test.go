package broker_test

import (
	"bytes"
	"errors"
	"path"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/wal"
)

// flip changes one bit of text in the first segment of a stopped broker.
func (h *harness) flip(text string) (file string, offset int64) {
	file = path.Join(logDir, h.segments()[0])
	data, err := h.disk.UnsafeGetFileDataBuffer(file)
	require.NoError(h.t, err)
	at := bytes.Index(data, []byte(text))
	require.Positive(h.t, at)
	data[at] ^= 1
	return file, int64(at)
}

func requireDamage(t *testing.T, err error, file string, offset int64) {
	t.Helper()
	var damage *wal.DamageError
	require.ErrorAs(t, err, &damage)
	require.Equal(t, file, damage.File)
	require.LessOrEqual(t, damage.Offset, offset)
	require.InDelta(t, offset, damage.Offset, 100, "the start of the message or its record")
}

func TestAFlippedByteIsNeverServed(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "before"))
	victim := h.send(sendOf("t", "victim"))
	h.send(sendOf("t", "after"))
	h.send(sendOf("bulk", numbered(0, mib))) // so that opening does not read the first segment
	require.NoError(t, h.stop())
	file, offset := h.flip("victim")
	h.start()

	require.Equal(t, answer{bodies: []string{"before"}, next: 1}, h.pull(pullOf("t", 0)))
	requireDamage(t, h.pull(pullOf("t", 1)).err, file, offset)
	_, _, err := h.Lookup(victim.Position)
	requireDamage(t, err, file, offset)
	require.Equal(t, []string{"after"}, h.pull(pullOf("t", 2)).bodies)
}

func TestAFlippedByteInTheLastCommitIsNotATornTail(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "victim"))
	require.NoError(t, h.stop())
	file, offset := h.flip("victim")
	requireDamage(t, h.open(), file, offset)
}

func TestALostCheckpointIsRebuiltFromTheLog(t *testing.T) {
	h := newHarness(t)
	var bodies []string
	for i := range 30 {
		bodies = append(bodies, numbered(i, bulkBytes))
		h.send(sendOf("t", bodies[i]))
	}
	h.commit("g", "t", 7)
	h.sendDelayed("delayed", "fired", time.Second)
	h.sendDelayed("delayed", "pending", time.Minute)
	h.clock.Advance(time.Second)
	h.awaitNext("delayed", 1)
	last := h.send(sendOf("other", "last"))
	require.NoError(t, h.stop())
	require.NoError(t, h.disk.RemoveAll(checkpointDir))
	h.start()

	require.True(t, slices.Equal(bodies, h.read("t")))
	require.EqualValues(t, 7, h.resume("g", queueOf("t")))
	require.Equal(t, last.Position+1, h.send(sendOf("other", "next")).Position)
	h.clock.Advance(time.Minute)
	h.awaitNext("delayed", 2)
	require.Equal(t, []string{"fired", "pending"}, h.read("delayed"))
}

func TestHalfOfTheDataIsNotTakenForAll(t *testing.T) {
	for _, lost := range []string{checkpointDir, logDir} {
		t.Run(lost, func(t *testing.T) {
			h := newHarnessWith(t, briefly)
			for i := range 30 {
				h.send(sendOf("t", numbered(i, bulkBytes)))
			}
			first := h.segments()[0]
			h.runUntil("a segment is gone", func() bool { return h.segments()[0] != first })
			require.NoError(t, h.stop())
			require.NoError(t, h.disk.RemoveAll(lost))
			var damage *wal.DamageError
			require.ErrorAs(t, h.open(), &damage)
		})
	}
}

func TestAFailedSyncConfirmsNothing(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "confirmed"))
	h.onLog(errorfs.OpFileSyncData, func() error { return errors.New("the disk is gone") })
	require.Error(t, h.try(sendOf("t", "unconfirmed")).Refusal)
	require.ErrorContains(t, receive(t, h.Failed()), "the disk is gone")

	h.fault.Store(nil) // a second sync would succeed, and prove nothing
	require.Error(t, h.try(sendOf("t", "later")).Refusal)
	require.Error(t, h.tryCommit("g", queueOf("t"), 1))
	require.Equal(t, store.Bounds{Next: 1}, h.bounds("t"))
	h.cutPower()
	require.Equal(t, []string{"confirmed"}, h.read("t"))
}

func TestAFailureBesideTheCommitLoopLeavesNobodyWaiting(t *testing.T) {
	h := newHarness(t)
	h.fault.Store(new(errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpRemoveAll && op.Path == "broker/damaged" {
			return errors.New("the disk is gone")
		}
		return nil
	})))
	require.NoError(t, h.disk.MkdirAll("broker/damaged", 0o700))
	h.runUntil("the broker fails", func() bool { return len(h.Failed()) > 0 })
	require.Error(t, h.try(sendOf("t", "later")).Refusal)
}

func TestAPassingErrorAtTheStartDeletesNothing(t *testing.T) {
	h := newHarness(t)
	h.send(sendOf("t", "kept"))
	require.NoError(t, h.stop())
	h.fault.Store(new(errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Path == "broker/ready" {
			return syscall.EIO
		}
		return nil
	})))
	require.ErrorIs(t, h.open(), syscall.EIO)
	h.fault.Store(nil)
	h.start()
	require.Equal(t, []string{"kept"}, h.read("t"))
}
