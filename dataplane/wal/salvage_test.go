package wal_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/wal"
)

func TestLastRecordIsRightOrUnknownWhereverAByteIsFlipped(t *testing.T) {
	fs := vfs.NewMem()
	e := env.Env{Clock: clockwork.NewFakeClock(), FS: fs}
	log, err := wal.Open(e, "log", wal.Options{SegmentBytes: 4096})
	require.NoError(t, err)
	for _, payload := range []string{"first", "second", "final"} {
		_, err := log.Append([]byte(payload))
		require.NoError(t, errors.Join(err, log.Sync()))
	}
	require.NoError(t, log.Reserve(5000)) // the newest segment is empty
	require.NoError(t, log.Close())
	content, err := fs.UnsafeGetFileDataBuffer("log/00000001.wal")
	require.NoError(t, err)
	const segmentHeader, recordHeader = 28, 16
	final := bytes.Index(content, []byte("final")) - recordHeader
	for at := range len(bytes.TrimRight(content, "\x00")) {
		content[at] ^= 1
		last, err := wal.LastRecord(e, "log")
		if content[at] ^= 1; at >= segmentHeader && at < final {
			require.NoError(t, err, "byte %d", at)
			require.Equal(t, "final", string(last))
		} else {
			require.ErrorAs(t, err, new(*wal.DamageError), "byte %d", at)
		}
	}

	require.NoError(t, fs.Remove("log/00000002.wal"))
	_, err = wal.LastRecord(e, "log")
	require.ErrorContains(t, err, "the segment is missing")
}
