package monitor_test

import (
	"crypto/rand"
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/wal"
)

// sendBulk sends trees of 16 KiB that do not compress.
func (h *harness) sendBulk(trees int) {
	for range trees {
		tree, noise := call(h.clock.Now()), make([]byte, 16<<10)
		_, _ = rand.Read(noise)
		tree.Root.Data = "x" + string(noise)
		h.send(tree)
	}
}

func (h *harness) hasFile(path string) bool {
	_, err := h.disk.Stat(path)
	return err == nil
}

const firstSegment = "data/log/00000001.wal"

func TestTracesMakeWayAndReportsStay(t *testing.T) {
	registry := prometheus.NewRegistry()
	h := newHarness(t, func(h *harness) { h.opts.MaxBytes, h.env.Metrics = 4<<20, registry })
	for range 10 {
		h.sendBulk(100)
		require.LessOrEqual(t, h.Status().Disk.UsedBytes, h.opts.MaxBytes)
	}
	h.settle()
	require.False(t, h.hasFile(firstSegment))

	families, err := registry.Gather()
	require.NoError(t, err)
	counters := map[string]float64{}
	for _, family := range families {
		counters[family.GetName()] = family.Metric[0].GetCounter().GetValue()
	}
	require.Positive(t, counters["millrace_monitor_early_deleted_segments_total"])
	require.EqualValues(t, 1000, counters["millrace_monitor_trees_total"])

	h.env.Metrics = nil
	h.cutPower(0, 0)
	h.open()
	require.EqualValues(t, 1000, h.count(time.Time{}, time.Time{}))
}

// sharedVolume is a disk whose free room a test sets, as a broker beside the monitor would.
type sharedVolume struct {
	vfs.FS
	avail *atomic.Uint64
}

func (v sharedVolume) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{TotalBytes: 1 << 30, AvailBytes: v.avail.Load()}, nil
}

func TestAFullVolumeRefusesAndRecovers(t *testing.T) {
	var avail atomic.Uint64
	avail.Store(1 << 30)
	h := newHarness(t, func(h *harness) { h.opts.KeepFreeBytes, h.env.FS = 100<<20, sharedVolume{h.disk, &avail} })
	h.sendBulk(200)
	h.settle()

	avail.Store(100 << 20)
	h.await("refusal", func() bool { return h.Status().Disk.Refusing })
	require.False(t, h.hasFile(firstSegment), "traces go before anything is refused")
	h.sendBulk(30)
	h.settle()

	avail.Store(200 << 20)
	h.await("recovery", func() bool { return !h.Status().Disk.Refusing })
	h.sendBulk(5)
	h.settle()

	h.cutPower(0, 0)
	h.open()
	require.EqualValues(t, 205, h.count(time.Time{}, time.Time{}))
	require.Equal(t, map[string]uint64{"disk_full": 30}, h.Status().Trees.Refused)
}

func TestReportsWaitInTheLogWhileTheVolumeHasNoRoomAtAll(t *testing.T) {
	var avail atomic.Uint64
	avail.Store(1 << 30)
	h := newHarness(t, func(h *harness) { h.env.FS = sharedVolume{h.disk, &avail} })
	h.sendBulk(100)
	h.settle()

	avail.Store(0)
	h.clock.Advance(time.Minute)
	h.await("refusal", func() bool { return h.Status().Disk.Refusing })
	require.NoError(t, h.Close())
	require.True(t, h.hasFile(firstSegment))
	files, err := h.disk.List("data/reports")
	require.NoError(t, err)
	require.NotContains(t, strings.Join(files, " "), ".sst", "no flush was tried")

	h.open()
	require.EqualValues(t, 100, h.count(time.Time{}, time.Time{}))
}

// failWhile makes one kind of operation on the log fail for as long as the flag is set.
func failWhile(flag *atomic.Bool, kind errorfs.OpKind, err error) func(*harness) {
	return func(h *harness) {
		h.env.FS = errorfs.Wrap(h.disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if flag.Load() && op.Kind == kind && strings.HasPrefix(op.Path, "data/log/") {
				return err
			}
			return nil
		}))
	}
}

func TestAnUnannouncedFullDiskIsSurvived(t *testing.T) {
	var full atomic.Bool
	h := newHarness(t, failWhile(&full, errorfs.OpCreate, syscall.ENOSPC))
	full.Store(true)
	h.sendBulk(200)
	h.await("a refusal", func() bool { return h.Status().Trees.Refused["disk_full"] > 0 || h.Status().Disk.Refusing })
	full.Store(false)
	h.settle()
	h.await("recovery", func() bool { return !h.Status().Disk.Refusing })
	before := h.Status().Trees.Counted
	h.sendBulk(100)
	h.settle()
	require.Equal(t, before+100, h.count(time.Time{}, time.Time{}))
}

func TestAFailedSyncStopsTheMonitor(t *testing.T) {
	var broken atomic.Bool
	h := newHarness(t, failWhile(&broken, errorfs.OpFileSyncData, errors.New("the disk is gone")))
	broken.Store(true)
	h.send(call(noon))
	require.ErrorContains(t, <-h.Failed(), "the disk is gone")
	require.ErrorContains(t, h.Append(call(noon).NT1()), "the disk is gone")
	_, err := h.Report(t.Context(), monitor.Query{Analyzer: "event", Domain: "shop"})
	require.ErrorContains(t, err, "the disk is gone")
	require.ErrorContains(t, h.Close(), "the disk is gone")
}

func TestDamageIsReportedAndNotSkipped(t *testing.T) {
	h := newHarness(t)
	h.sendBulk(100)
	h.settle()
	h.cutPower(0, 0)
	file, err := h.disk.OpenReadWrite(firstSegment, vfs.WriteCategoryUnspecified)
	require.NoError(t, err)
	_, err = file.WriteAt([]byte("damaged!"), 5000)
	require.NoError(t, errors.Join(err, file.Close()))

	h.open()
	var damage *wal.DamageError
	require.ErrorAs(t, <-h.Failed(), &damage)
	require.Equal(t, firstSegment, damage.File)
}

func TestRetention(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.opts.Retention.Reports = 72 * time.Hour })
	// A round of upkeep that began before a step of the clock may miss it.
	nudgeUntil := func(what string, done func() bool) {
		h.await(what, func() bool {
			h.clock.Advance(15 * time.Second)
			time.Sleep(10 * time.Millisecond)
			return done()
		})
	}
	h.send(call(noon))
	h.settle()
	h.clock.Advance(13 * time.Hour)
	h.await("a quiet log starts another segment", func() bool { return h.hasFile("data/log/00000002.wal") })
	later := h.clock.Now()
	h.send(call(later))
	h.settle()
	require.True(t, h.hasFile(firstSegment))

	h.clock.Advance(24 * time.Hour)
	nudgeUntil("old traces go", func() bool { return !h.hasFile(firstSegment) })
	require.EqualValues(t, 2, h.count(noon, time.Time{}))

	h.clock.Advance(noon.Add(73 * time.Hour).Sub(h.clock.Now()))
	nudgeUntil("old reports go", func() bool { return h.count(noon, later) == 0 })
	require.EqualValues(t, 1, h.count(noon, time.Time{}))
}
