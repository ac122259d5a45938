package wal

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// maxOpenSegments keeps a long log from using up the descriptors.
const maxOpenSegments = 32

// fileCache shares read-only handles among readers.
type fileCache struct {
	fs vfs.FS

	mu   sync.Mutex
	open []*sharedFile // least recently used first
}

type sharedFile struct {
	vfs.File
	number uint32
	users  atomic.Int32 // the cache counts as one
}

func (f *sharedFile) release() {
	if f.users.Add(-1) == 0 {
		_ = f.Close() // nothing was written through it
	}
}

func (c *fileCache) readAt(p []byte, s *segment, offset int64) error {
	f, err := c.acquire(s)
	if err != nil {
		return err
	}
	defer f.release()
	_, err = f.ReadAt(p, offset)
	return err
}

func (c *fileCache) acquire(s *segment) (*sharedFile, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var f *sharedFile
	if i := slices.IndexFunc(c.open, func(f *sharedFile) bool { return f.number == s.number }); i >= 0 {
		f = c.open[i]
		c.open = slices.Delete(c.open, i, i+1)
	} else {
		file, err := c.fs.Open(s.path)
		if err != nil {
			return nil, err
		}
		f = &sharedFile{File: file, number: s.number}
		f.users.Add(1)
	}
	if len(c.open) == maxOpenSegments {
		c.open[0].release()
		c.open = slices.Delete(c.open, 0, 1)
	}
	c.open = append(c.open, f)
	f.users.Add(1)
	return f, nil
}

// acquireOpen returns nil if the segment is not open.
func (c *fileCache) acquireOpen(number uint32) *sharedFile {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range slices.Backward(c.open) {
		if f.number == number {
			f.users.Add(1)
			return f
		}
	}
	return nil
}

func (c *fileCache) closeBelow(number uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open = slices.DeleteFunc(c.open, func(f *sharedFile) bool {
		if f.number < number {
			f.release()
		}
		return f.number < number
	})
}
