package trace

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"iter"
	"math/bits"
	"slices"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"github.com/millrace/millrace/dataplane/wal"
	"github.com/millrace/millrace/dataplane/way"
)

// The index of a finished segment is one file, named for the segment's number. Integers
// are little-endian, and checksums CRC-32C:
//
//	file    crc u32 | version u32 | buckets u32 | filter bytes u32 | filter | bucket... | entry...
//	bucket  first entry u32 | entries u32 | crc of the entries, starting from the bucket's number + 1
//	entry   offset of a block in the segment u32 | hash of an id in that block u32
//
// The first crc covers up to the end of the filter. Entries are grouped by bucket, so a
// lookup takes two small reads. Files are never synced: one that fails a check is made again.
const (
	fileVersion  = 1
	headerBytes  = 16
	bucketBytes  = 12
	entryBytes   = 8
	bucketLength = 256 // on average

	maxFilterBytes = 8 << 10
	minFilterBytes = 64
	// Clients number their trees, so ids that differ in just their last runDigits arrive
	// together. The filter holds such runs, which makes it small enough to stay in memory.
	runDigits = 3
)

var (
	errFile    = errors.New("the index file fails its checks")
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// key is what the index knows of an id.
type key struct {
	hash uint32
	run  uint64
}

func keyOf(id []byte) key {
	if !utf8.Valid(id) {
		id = []byte(Text(id)) // which is how anybody will ask for it
	}
	return key{hash: uint32(xxhash.Sum64(id)), run: xxhash.Sum64(id[:max(len(id)-runDigits, 0)])}
}

// filter is a Bloom filter of runs. Its length is a power of two.
type filter []byte

const filterProbes = 3

func (f filter) probe(k key, i int) (index int, bit byte) {
	n := uint16(k.run >> (16 * i))
	return int(n>>3) & (len(f) - 1), 1 << (n & 7)
}

func (f filter) add(k key) {
	for i := range filterProbes {
		index, bit := f.probe(k, i)
		f[index] |= bit
	}
}

// sift returns the hashes of the keys that may have been added.
func (f filter) sift(keys []key) (hashes []uint32) {
next:
	for _, k := range keys {
		for i := range filterProbes {
			if index, bit := f.probe(k, i); f[index]&bit == 0 {
				continue next
			}
		}
		hashes = append(hashes, k.hash)
	}
	slices.Sort(hashes)
	return slices.Compact(hashes)
}

// folded returns the shortest copy that has at most an eighth of its bits set.
func (f filter) folded() filter {
	var set int
	for _, b := range f {
		set += bits.OnesCount8(b)
	}
	short := make(filter, min(max(1<<bits.Len(uint(set)), minFilterBytes), len(f)))
	for i, b := range f {
		short[i&(len(short)-1)] |= b
	}
	return short
}

// entry is a hash in the upper half and an offset in the lower.
type entry uint64

func (e entry) hash() uint32 { return uint32(e >> 32) }

// table is the index of one segment, in memory.
type table struct {
	segment uint32
	entries []entry
	runs    filter
}

func newTable(segment uint32, capacity int) *table {
	return &table{segment: segment, entries: make([]entry, 0, capacity), runs: make(filter, maxFilterBytes)}
}

func (t *table) add(at wal.Address, recordBytes int, ids iter.Seq[[]byte]) {
	first := len(t.entries)
	for id := range ids {
		k := keyOf(id)
		t.runs.add(k)
		t.entries = append(t.entries, entry(k.hash)<<32|entry(uint32(at)))
	}
	// Repeated ids compress to nothing, and must not make the index outgrow the log.
	if added := t.entries[first:]; len(added)*entryBytes > recordBytes {
		slices.Sort(added)
		t.entries = t.entries[:first+len(slices.Compact(added))]
	}
}

// matches appends the blocks of the entries that have one of the sorted hashes.
func matches(found []wal.Address, segment uint32, entries []entry, hashes []uint32) []wal.Address {
	if len(hashes) == 0 {
		return found
	}
	// The newest segment's entries are in no order. This spares nearly all of them the search.
	var likely [1 << 12]bool
	for _, hash := range hashes {
		likely[hash%uint32(len(likely))] = true
	}
	for _, e := range entries {
		if !likely[e.hash()%uint32(len(likely))] {
			continue
		}
		if _, ok := slices.BinarySearch(hashes, e.hash()); ok {
			found = append(found, wal.Address(segment)<<32|wal.Address(uint32(e)))
		}
	}
	return found
}

// summary is what stays in memory of a file.
type summary struct {
	buckets   uint32
	runs      filter
	fileBytes int64
}

func (s *summary) bucketOf(hash uint32) uint32 { return uint32(uint64(hash) * uint64(s.buckets) >> 32) }

func (s *summary) bucketAt(bucket uint32) int64 {
	return headerBytes + int64(len(s.runs)) + int64(bucket)*bucketBytes
}

func (s *summary) entryAt(n uint32) int64 { return s.bucketAt(s.buckets) + int64(n)*entryBytes }

// encode places each entry by counting, so the writer never waits for a sort.
func (t *table) encode() ([]byte, *summary) {
	s := &summary{buckets: uint32(len(t.entries)/bucketLength + 1), runs: t.runs.folded()}
	s.fileBytes = s.entryAt(uint32(len(t.entries)))
	file := make([]byte, s.fileBytes)
	put := func(at int64, values ...uint32) {
		for i, v := range values {
			binary.LittleEndian.PutUint32(file[at+4*int64(i):], v)
		}
	}
	put(4, fileVersion, s.buckets, uint32(len(s.runs)))
	copy(file[headerBytes:], s.runs)
	put(0, crc32.Checksum(file[4:s.bucketAt(0)], castagnoli))

	next := make([]uint32, s.buckets+1)
	for e := range way.Through(t.entries) {
		next[s.bucketOf(e.hash())+1]++
	}
	for b := range s.buckets {
		next[b+1] += next[b]
	}
	for e := range way.Through(t.entries) {
		b := s.bucketOf(e.hash())
		binary.LittleEndian.PutUint64(file[s.entryAt(next[b]):], uint64(e))
		next[b]++
	}
	var first uint32
	for b := range s.buckets {
		put(s.bucketAt(b), first, next[b]-first, crc32.Update(b+1, castagnoli, file[s.entryAt(first):s.entryAt(next[b])]))
		first = next[b]
	}
	return file, s
}

func word(b []byte, i int) uint32 { return binary.LittleEndian.Uint32(b[4*i:]) }

func readSummary(file io.ReaderAt, fileBytes int64) (*summary, error) {
	head := make([]byte, min(fileBytes, headerBytes+maxFilterBytes))
	if _, err := file.ReadAt(head, 0); err != nil || len(head) < headerBytes {
		return nil, errors.Join(errFile, err)
	}
	end := headerBytes + int64(word(head, 3))
	if end > int64(len(head)) || word(head, 0) != crc32.Checksum(head[4:end], castagnoli) ||
		word(head, 1) != fileVersion || bits.OnesCount32(word(head, 3)) != 1 {
		return nil, errFile
	}
	return &summary{buckets: word(head, 2), runs: slices.Clone(head[headerBytes:end]), fileBytes: fileBytes}, nil
}

// readBucket returns the entries among which those with a hash would be.
func (s *summary) readBucket(file io.ReaderAt, hash uint32) ([]entry, error) {
	b, bucket := s.bucketOf(hash), make([]byte, bucketBytes)
	if _, err := file.ReadAt(bucket, s.bucketAt(b)); err != nil {
		return nil, err
	}
	at, size := s.entryAt(word(bucket, 0)), int64(word(bucket, 1))*entryBytes
	if at+size > s.fileBytes {
		return nil, errFile
	}
	raw := make([]byte, size)
	if n, err := file.ReadAt(raw, at); n < len(raw) {
		return nil, err
	}
	if crc32.Update(b+1, castagnoli, raw) != word(bucket, 2) {
		return nil, errFile
	}
	entries := make([]entry, len(raw)/entryBytes)
	for i := range entries {
		entries[i] = entry(binary.LittleEndian.Uint64(raw[i*entryBytes:]))
	}
	return entries, nil
}
