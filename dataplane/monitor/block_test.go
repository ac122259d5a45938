package monitor

import (
	"testing"

	"github.com/stretchr/testify/require"
)

const goldenBlock = "\x01\xe8\x07\x00\x01\x09disk_full\x03" + "\x11\x40\x00\x02ab\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x02cd"

func TestBlockFormat(t *testing.T) {
	written := block{refused: map[Reason]uint64{DiskFull: 3}}
	written.add([]byte("ab"), 1000)
	written.add([]byte("cd"), 999) // the clock stepped back
	require.Equal(t, goldenBlock, string(written.encode(nil)))

	var read block
	require.NoError(t, read.decode([]byte(goldenBlock)))
	require.Equal(t, written.refused, read.refused)
	arrivals := map[string]int64{}
	require.NoError(t, read.each(func(frame []byte, arrival int64) error {
		arrivals[string(frame)] = arrival
		return nil
	}))
	require.Equal(t, map[string]int64{"ab": 1000, "cd": 999}, arrivals)
}

func FuzzBlock(f *testing.F) {
	f.Add([]byte(goldenBlock))
	f.Fuzz(func(t *testing.T, record []byte) {
		var b block
		err := b.decode(record)
		if err == nil {
			err = b.each(func([]byte, int64) error { return nil })
		}
		if err != nil {
			require.ErrorIs(t, err, errBlock)
		}
	})
}
