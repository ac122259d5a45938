package wal

import (
	"sync"
	"unsafe"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// blockBytes is the alignment of direct I/O.
	blockBytes = 4096

	smallCommitBytes = 48 << 10
	zeroAheadBytes   = 256 << 10
)

// zeros is never changed.
var zeros = alignedBuffer(zeroAheadBytes)

func alignDown(n int64) int64 { return n &^ (blockBytes - 1) }
func alignUp(n int64) int64   { return alignDown(n + blockBytes - 1) }

// tail writes the newest segment. Its ring is both the buffer for direct I/O and
// the cache for readers that keep up: the byte at an offset is at ring[offset%len].
// Each write repeats the last partial block, because padding every commit to a
// block would waste the disk at low rates.
type tail struct {
	file    vfs.File
	ring    []byte
	end     int64 // bytes before this offset were put
	written int64 // bytes before this offset were handed to the file
	zeroed  int64 // blocks before this offset were written, if only with zeros

	// The writer changes these under mu, and may read them without it.
	mu         sync.RWMutex
	segment    *segment
	cachedFrom int64
}

func alignedBuffer(size int64) []byte {
	buf := make([]byte, size+blockBytes)
	start := int64(uintptr(unsafe.Pointer(&buf[0])))
	return buf[alignUp(start)-start:][:size]
}

func newTail(ringBytes int64) tail {
	ring := alignedBuffer(ringBytes)
	preferHugePages(ring)
	return tail{ring: ring}
}

// attach continues s at its end, through file.
func (t *tail) attach(s *segment, file vfs.File) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.file, t.segment = file, s
	t.end, t.written, t.zeroed, t.cachedFrom = s.end, s.end, alignUp(s.end), alignDown(s.end)
	if partial := t.window(t.cachedFrom, t.end); len(partial) > 0 {
		if _, err := file.ReadAt(partial, t.cachedFrom); err != nil {
			return err
		}
	}
	bypassPageCache(file)
	return nil
}

// window returns the ring's bytes for [from, to), cut short where the ring wraps.
func (t *tail) window(from, to int64) []byte {
	size := int64(len(t.ring))
	return t.ring[from%size : min(from%size+to-from, size)]
}

func (t *tail) put(p []byte) error {
	size := int64(len(t.ring))
	for len(p) > 0 {
		if t.end == alignDown(t.written)+size {
			if err := t.write(); err != nil {
				return err
			}
		}
		space := t.window(t.end, min(t.end+int64(len(p)), alignDown(t.written)+size))
		t.end += int64(len(space))
		if overwritten := alignUp(t.end) - size; overwritten > t.cachedFrom {
			t.mu.Lock()
			t.cachedFrom = overwritten
			t.mu.Unlock()
		}
		p = p[copy(space, p):]
	}
	return nil
}

func (t *tail) write() error {
	clear(t.window(t.end, alignUp(t.end)))
	for at := alignDown(t.written); at < t.end; {
		n, err := t.file.WriteAt(t.window(at, alignUp(t.end)), at)
		if err != nil {
			return err
		}
		at += int64(n)
	}
	t.written = t.end
	return nil
}

// zeroAhead is for small commits. A sync that follows the first write to a preallocated block must
// also save the file's map of blocks, so this makes one commit pay that for many.
func (t *tail) zeroAhead() error {
	from := alignUp(t.end)
	if from <= t.zeroed || from == t.segment.fileBytes {
		return nil
	}
	t.zeroed = min(from+zeroAheadBytes, t.segment.fileBytes)
	_, err := t.file.WriteAt(zeros[:t.zeroed-from], from)
	return err
}

func (t *tail) sync() error {
	if t.end-t.segment.end <= smallCommitBytes {
		if err := t.zeroAhead(); err != nil {
			return err
		}
	}
	if err := t.write(); err != nil {
		return err
	}
	return t.file.SyncData()
}

// readCached fills p from the ring, if the ring still holds those synced bytes.
func (t *tail) readCached(p []byte, s *segment, offset int64) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if s != t.segment || offset < t.cachedFrom {
		return false
	}
	n := copy(p, t.window(offset, offset+int64(len(p))))
	copy(p[n:], t.ring)
	return true
}

func (t *tail) close() error {
	file := t.file
	if file == nil {
		return nil
	}
	t.file = nil
	return file.Close()
}
