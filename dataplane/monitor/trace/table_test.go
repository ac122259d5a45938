package trace

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/dataplane/wal"
)

func TestAFileFindsEveryID(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		blocks, senders := rapid.IntRange(1, 30).Draw(t, "blocks"), rapid.IntRange(1, 900).Draw(t, "senders")
		id := func(block, n int) []byte { return fmt.Appendf(nil, "shop-%08x-499690-%d", n%senders, block*30+n) }
		index := newTable(7, 0)
		for block := range blocks {
			var ids [][]byte
			for n := range 30 {
				ids = append(ids, id(block, n))
			}
			index.add(7<<32|wal.Address(block), rapid.IntRange(1, 500).Draw(t, "bytes"), slices.Values(ids))
		}
		file, _ := index.encode()
		s, err := readSummary(bytes.NewReader(file), int64(len(file)))
		require.NoError(t, err)
		for block := range blocks {
			hashes := s.runs.sift([]key{keyOf(id(block, block))})
			require.Len(t, hashes, 1)
			entries, err := s.readBucket(bytes.NewReader(file), hashes[0])
			require.NoError(t, err)
			require.Equal(t, []wal.Address{7<<32 | wal.Address(block)}, matches(nil, 7, entries, hashes))
		}
	})
}

func TestRepeatedIDsTakeNoRoom(t *testing.T) {
	index := newTable(1, 0)
	index.add(1<<32, 100, slices.Values(slices.Repeat([][]byte{[]byte("a"), []byte("b")}, 10_000)))
	require.Len(t, index.entries, 2)
}

func FuzzFile(f *testing.F) {
	index := newTable(1, 0)
	index.add(1<<32, 100, slices.Values([][]byte{[]byte("a"), []byte("b")}))
	file, _ := index.encode()
	f.Add(file, uint32(0))
	f.Add(file[:len(file)-1], uint32(1<<31))
	f.Add(make([]byte, len(file)), uint32(0))
	f.Fuzz(func(t *testing.T, file []byte, hash uint32) {
		if s, err := readSummary(bytes.NewReader(file), int64(len(file))); err == nil {
			s.runs.sift([]key{{run: uint64(hash)}})
			entries, _ := s.readBucket(bytes.NewReader(file), hash)
			require.LessOrEqual(t, len(entries)*entryBytes, len(file))
		}
	})
}
