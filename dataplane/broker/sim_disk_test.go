package broker

import (
	"bytes"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

const (
	simLogDir, simCheckpointDir = "broker/state/log", "broker/state/checkpoint"
	simSegmentBytes             = 32 << 10
)

// simDisk loses power on cue, in the middle of whatever the server is doing.
type simDisk struct {
	fs       *vfs.MemFS
	sabotage *sabotage
	// fuse counts down the writes until the cut, and tear then chooses what survives of the unsynced ones.
	fuse int
	tear *rand.Rand
	// survivor is what the disk holds after the cut.
	survivor atomic.Pointer[vfs.MemFS]
	// capacity, if set, is how many bytes the server's files may take.
	capacity int64
}

func newSimDisk(s *sabotage) *simDisk { return &simDisk{fs: vfs.NewCrashableMem(), sabotage: s} }

func (d *simDisk) cut() bool { return d.survivor.Load() != nil }

func (d *simDisk) mount() vfs.FS {
	fs := errorfs.Wrap(boundedFS{d.fs, d}, errorfs.InjectorFunc(func(op errorfs.Op) error {
		// Pebble works on goroutines of its own, so no seed could count its writes.
		if !strings.Contains(op.Path, "checkpoint") && !strings.Contains(op.Path, "outgoing") && op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
			if d.fuse--; d.fuse == 0 {
				d.cutPower()
			}
			if op.Kind == errorfs.OpFilePreallocate && !d.fits(op.Path) {
				return syscall.ENOSPC
			}
		}
		return nil
	}))
	return sabotagedFS{fs, d.sabotage}
}

// fits reports whether there is room to make the file at path.
func (d *simDisk) fits(path string) bool {
	return d.available() >= simSegmentBytes || d.available() > 0 && !strings.HasPrefix(path, simLogDir)
}

func (d *simDisk) available() int64 {
	if d.capacity == 0 {
		return 1 << 40
	}
	return max(d.capacity-d.bytesIn("broker"), 0)
}

// bytesIn leaves out outgoing/, whose files are links.
func (d *simDisk) bytesIn(path string) (total int64) {
	info, err := d.fs.Stat(path)
	if err != nil || strings.HasSuffix(path, "outgoing") {
		return 0
	} else if !info.IsDir() {
		return info.Size()
	}
	names, _ := d.fs.List(path) // it may have just gone
	for _, name := range names {
		total += d.bytesIn(path + "/" + name)
	}
	return total
}

type boundedFS struct {
	vfs.FS
	disk *simDisk
}

func (fs boundedFS) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: uint64(fs.disk.available()), TotalBytes: 1 << 40}, nil
}

// cutAfter cuts the power before one of the coming writes, or now if writes is 0.
func (d *simDisk) cutAfter(writes int, seed uint64) {
	if d.fuse, d.tear = writes, rand.New(rand.NewPCG(seed, 1)); writes == 0 {
		d.cutPower()
	}
}

// cutPower keeps all that was written, as when only the process dies, or else what was
// synced and some sectors of the log. MemFS can tear files too, but in the order of a map.
func (d *simDisk) cutPower() {
	if d.cut() {
		return
	}
	written := d.fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(0, 0))})
	if d.tear.IntN(5) == 0 {
		d.survivor.Store(written)
		return
	}
	synced := d.fs.CrashClone(vfs.CrashCloneCfg{})
	for _, path := range pathsIn(synced, simLogDir, ".wal") {
		old, next := readWhole(synced, path), readWhole(written, path)
		for at := 0; len(old) == len(next) && at < len(old); at += 512 {
			if sector := next[at : at+512]; !bytes.Equal(sector, old[at:at+512]) && d.tear.IntN(2) == 0 {
				overwrite(synced, path, at, sector)
			}
		}
	}
	d.survivor.Store(synced)
}

func (d *simDisk) restorePower() {
	if survivor := d.survivor.Swap(nil); survivor != nil {
		d.fs, d.fuse = survivor, 0
	}
}

// flip changes one bit that is in use: in the newest commit, anywhere in the log, or in the member file.
func (d *simDisk) flip(random *rand.Rand) string {
	paths := d.segments()
	kind, pick, place := random.IntN(8), random.Float64(), random.Float64()
	if len(paths) == 0 {
		return "nothing"
	}
	path := paths[int(pick*float64(len(paths)))]
	switch {
	case kind == 0:
		path = "broker/member"
	case kind < 3:
		path, place = paths[len(paths)-1], 0.9999
	}
	d.flipAt(path, place)
	return path
}

// flipAt takes a place from 0 to 1.
func (d *simDisk) flipAt(path string, place float64) {
	content := bytes.TrimRight(readWhole(d.fs, path), "\x00")
	if at := int(place * float64(len(content))); at < len(content) { // or Pebble has just deleted it
		overwrite(d.fs, path, at, []byte{content[at] ^ 4})
	}
}

func (d *simDisk) segments() []string { return pathsIn(d.fs, simLogDir, ".wal") }

func pathsIn(fs vfs.FS, dir, part string) (paths []string) {
	names, _ := fs.List(dir) // there may be none yet
	for _, name := range slices.Sorted(slices.Values(names)) {
		if strings.Contains("/"+name, part) {
			paths = append(paths, dir+"/"+name)
		}
	}
	return paths
}

func readWhole(fs vfs.FS, path string) []byte {
	file, err := fs.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	content, _ := io.ReadAll(file) // memory does not fail
	return content
}

func overwrite(fs vfs.FS, path string, at int, content []byte) {
	file, err := fs.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		panic(err)
	}
	defer file.Close()
	_, _ = file.WriteAt(content, int64(at))
	_ = file.Sync()
}

// sabotagedFS can ignore the syncs of the log's commits.
type sabotagedFS struct {
	vfs.FS
	sabotage *sabotage
}

type sabotagedFile struct {
	vfs.File
	sabotage *sabotage
}

func (fs sabotagedFS) OpenReadWrite(name string, category vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	file, err := fs.FS.OpenReadWrite(name, category, opts...)
	return sabotagedFile{file, fs.sabotage}, err
}

func (f sabotagedFile) SyncData() error {
	if f.sabotage.noSync {
		return nil
	}
	return f.File.SyncData()
}
