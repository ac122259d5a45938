// Package trace finds message trees by id, and stitches them into the requests that they were part of.
package trace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/wal"
)

const (
	fileName = "%08x.idx"
	// parallelSearches of files overlap their waits for the disk. Ids that defeat the filters need a search of every file.
	parallelSearches = 8
)

// Index says which blocks of a log may hold an id. Each segment has an index of its own,
// which is derived from it and deleted with it. Only the log's writer may call Add; any
// goroutine may call the rest.
type Index struct {
	env   env.Env
	dir   string
	log   *wal.Log
	idsIn func(record []byte) (iter.Seq[[]byte], error)

	rebuilding sync.Mutex

	mu     sync.Mutex
	newest *table              // its entries are only appended to
	saved  map[uint32]*summary // by segment; one that is not here is indexed when it is needed
}

// OpenIndex opens the index in dir, and reads the log's newest segment into it. Any goroutine
// may call idsIn, which gives the ids that Add was given for a record.
func OpenIndex(e env.Env, dir string, log *wal.Log, idsIn func(record []byte) (iter.Seq[[]byte], error)) (*Index, error) {
	x := &Index{env: e, dir: dir, log: log, idsIn: idsIn, saved: map[uint32]*summary{}}
	if err := e.MakeDir(dir); err != nil {
		return nil, err
	}
	names, err := e.FS.List(dir)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		var segment uint32
		if _, err := fmt.Sscanf(name, fileName, &segment); err != nil || x.load(segment) {
			continue
		}
		if err := e.FS.Remove(e.FS.PathJoin(dir, name)); err != nil {
			return nil, err
		}
	}
	// A file for the newest segment must not come back after a power cut, when that has grown.
	if err := e.SyncDir(dir); err != nil {
		return nil, err
	}
	segments := log.Segments()
	x.newest, err = x.scan(context.Background(), segments[len(segments)-1].Start)
	return x, err
}

func (x *Index) path(segment uint32) string {
	return x.env.FS.PathJoin(x.dir, fmt.Sprintf(fileName, segment))
}

// load reports whether a file is sound, and for a finished segment.
func (x *Index) load(segment uint32) bool {
	if segment < x.log.Start().Segment() || segment >= x.log.End().Segment() {
		return false
	}
	file, err := x.env.FS.Open(x.path(segment))
	if err != nil {
		return false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return false
	}
	s, err := readSummary(file, info.Size())
	if err == nil {
		x.saved[segment] = s
	}
	return err == nil
}

// scan indexes a segment, or as much of it as can be read.
func (x *Index) scan(ctx context.Context, start wal.Address) (*table, error) {
	t := newTable(start.Segment(), 0)
	for cursor := x.log.NewCursor(start); ctx.Err() == nil; {
		at, record, err := cursor.Next()
		if errors.Is(err, io.EOF) || err == nil && at.Segment() != t.segment || err != nil && cursor.Position().Segment() != t.segment {
			return t, nil
		} else if err != nil {
			return t, err
		}
		ids, err := x.idsIn(record)
		if err != nil {
			return t, x.log.Damage(at, err.Error())
		}
		t.add(at, len(record), ids)
	}
	return t, ctx.Err()
}

// Add notes the ids in a record that has been appended, and keeps no reference to them.
func (x *Index) Add(at wal.Address, recordBytes int, ids iter.Seq[[]byte]) {
	finished := x.newest
	if at.Segment() != finished.segment {
		x.save(finished)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if at.Segment() != finished.segment {
		x.newest = newTable(at.Segment(), len(finished.entries)*9/8)
	}
	x.newest.add(at, recordBytes, ids)
}

// save may fail, as on a full disk, since that only makes a lookup slow.
func (x *Index) save(t *table) {
	content, s := t.encode()
	file, err := x.env.FS.Create(x.path(t.segment), vfs.WriteCategoryUnspecified)
	if err == nil {
		_, err = file.Write(content)
		err = errors.Join(err, file.Close())
	}
	x.mu.Lock()
	if x.saved[t.segment] = s; err != nil {
		x.env.Log.Error(err, "A part of the trace index cannot be saved, and is made again when it is needed")
		x.drop(t.segment)
	}
	x.mu.Unlock()
	x.Trim()
}

// drop needs mu. A file that stays is removed by the next OpenIndex.
func (x *Index) drop(segment uint32) {
	delete(x.saved, segment)
	_ = x.env.FS.Remove(x.path(segment))
}

// Trim deletes the index of the segments that the log no longer has.
func (x *Index) Trim() {
	oldest := x.log.Start().Segment()
	x.mu.Lock()
	defer x.mu.Unlock()
	for segment := range x.saved {
		if segment < oldest {
			x.drop(segment)
		}
	}
}

// DiskBytes returns the size of the files.
func (x *Index) DiskBytes() (total int64) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, s := range x.saved {
		total += s.fileBytes
	}
	return total
}

// Find returns the synced blocks that may hold any of the ids, newest first. Beside an
// error it returns those of the segments that could be searched.
func (x *Index) Find(ctx context.Context, ids []string) (found []wal.Address, failed error) {
	keys := make([]key, len(ids))
	for i, id := range ids {
		keys[i] = keyOf([]byte(id))
	}
	end := x.log.End()
	x.mu.Lock()
	newest, hashes, saved := *x.newest, x.newest.runs.sift(keys), maps.Clone(x.saved)
	x.mu.Unlock()

	found = matches(found, newest.segment, newest.entries, hashes)
	segments := slices.DeleteFunc(x.log.Segments(), func(s wal.Segment) bool { return s.Start.Segment() >= newest.segment })
	searches := make([]struct {
		found []wal.Address
		err   error
	}, len(segments))
	var searching errgroup.Group
	searching.SetLimit(parallelSearches)
	for i, segment := range segments {
		number, search := segment.Start.Segment(), &searches[i]
		if s := saved[number]; s == nil {
			search.err = errFile
		} else if hashes := s.runs.sift(keys); len(hashes) > 0 {
			searching.Go(func() error {
				search.found, search.err = x.search(number, s, hashes)
				return nil
			})
		}
	}
	_ = searching.Wait() // Each search keeps its own error.
	for i, segment := range segments {
		number := segment.Start.Segment()
		if found = append(found, searches[i].found...); searches[i].err == nil {
			continue
		}
		t, err := x.rebuild(ctx, segment.Start)
		if found = matches(found, number, t.entries, t.runs.sift(keys)); err != nil && !errors.Is(err, wal.ErrTrimmed) {
			failed = err
		}
	}
	found = slices.DeleteFunc(found, func(at wal.Address) bool { return at >= end })
	slices.Sort(found)
	slices.Reverse(found)
	return slices.Compact(found), failed
}

func (x *Index) search(segment uint32, s *summary, hashes []uint32) (found []wal.Address, _ error) {
	file, err := x.env.FS.Open(x.path(segment))
	if err != nil {
		return found, err
	}
	defer file.Close()
	for i, hash := range hashes {
		entries, err := s.readBucket(file, hash)
		if err != nil {
			return found, err
		}
		found = matches(found, segment, entries, hashes[i:i+1])
	}
	return found, nil
}

func (x *Index) rebuild(ctx context.Context, start wal.Address) (*table, error) {
	x.rebuilding.Lock()
	defer x.rebuilding.Unlock()
	t, err := x.scan(ctx, start)
	if err == nil {
		x.save(t)
	}
	return t, err
}
