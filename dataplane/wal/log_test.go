package wal

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/dataplane/env"
)

var small = Options{SegmentBytes: 32 << 10, CacheBytes: 8 << 10}

func on(fs vfs.FS) env.Env {
	return env.Env{FS: fs, Clock: clockwork.NewFakeClockAt(time.Unix(1_800_000_000, 0))}
}

func open(t require.TestingT, fs vfs.FS, dir string) *Log {
	l, err := Open(on(fs), dir, small)
	require.NoError(t, err)
	return l
}

func commit(t require.TestingT, l *Log, payload []byte) Address {
	at, err := l.Append(payload)
	require.NoError(t, err)
	require.NoError(t, l.Sync())
	return at
}

func readAll(l *Log) (payloads [][]byte, err error) {
	for c := l.NewCursor(l.Start()); ; {
		_, payload, err := c.Next()
		if errors.Is(err, io.EOF) {
			return payloads, nil
		} else if err != nil {
			return payloads, err
		}
		payloads = append(payloads, bytes.Clone(payload))
	}
}

// filled returns a closed log of several segments on the real file system.
func filled(t *testing.T) (dir string, addresses []Address) {
	dir = t.TempDir()
	l := open(t, vfs.Default, dir)
	for i := range 100 {
		addresses = append(addresses, commit(t, l, bytes.Repeat([]byte{byte(i + 1)}, 1000)))
	}
	require.NoError(t, l.Close())
	return dir, addresses
}

func editFile(t *testing.T, path string, edit func([]byte) []byte) {
	b, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, edit(b), 0o600))
}

// The power goes at a random file operation, keeping a random share of what was
// not synced. Every synced record must come back, and nothing that was not appended.
func TestPowerCutsKeepEverySyncedRecord(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		disk := vfs.NewCrashableMem()
		var appended [][]byte
		for range 4 {
			var afterCut *vfs.MemFS
			synced, syncedAtCut, operationsLeft := len(appended), 0, random.IntN(120)
			l := open(t, errorfs.Wrap(disk, errorfs.InjectorFunc(func(errorfs.Op) error {
				if operationsLeft--; operationsLeft == -1 {
					afterCut = disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: random.IntN(101), RNG: random})
					syncedAtCut = synced
				}
				return nil
			})), "log")
			for afterCut == nil {
				for range 1 + random.IntN(4) {
					payload := make([]byte, 1+random.IntN(1<<random.IntN(17)))
					for i := range payload {
						payload[i] = byte(random.Uint32())
					}
					_, err := l.Append(payload[:len(payload)/2], payload[len(payload)/2:])
					require.NoError(t, err)
					appended = append(appended, payload)
				}
				require.NoError(t, []func() error{l.Sync, l.Witness}[random.IntN(2)]())
				synced = len(appended)
			}
			disk = afterCut
			got, err := readAll(open(t, disk.CrashClone(vfs.CrashCloneCfg{}), "log"))
			require.NoError(t, err)
			require.GreaterOrEqual(t, len(got), syncedAtCut)
			appended = appended[:len(got)]
			require.True(t, bytes.Equal(bytes.Join(appended, []byte("|")), bytes.Join(got, []byte("|"))))
		}
	})
}

func TestAFlippedByteIsReportedWithFileAndOffset(t *testing.T) {
	for name, tc := range map[string]struct{ record, byteInRecord int }{
		"old segment, header":     {3, 1},
		"old segment, payload":    {3, 500},
		"newest segment, header":  {98, 0},
		"newest segment, payload": {98, 500},
		"last commit":             {99, 500},
	} {
		t.Run(name, func(t *testing.T) {
			dir, addresses := filled(t)
			at := addresses[tc.record]
			path := (&Log{env: on(vfs.Default), dir: dir}).segmentPath(at.Segment())
			editFile(t, path, func(b []byte) []byte { b[int(at.offset())+tc.byteInRecord] ^= 0x10; return b })

			l, err := Open(on(vfs.Default), dir, small)
			if err == nil {
				var got [][]byte
				got, err = readAll(l)
				require.Len(t, got, tc.record)
				require.NoError(t, l.Close())
			}
			var damage *DamageError
			require.ErrorAs(t, err, &damage)
			require.Equal(t, path, damage.File)
			require.Equal(t, at.offset(), damage.Offset)
		})
	}
}

func TestAMissingSegmentIsNamed(t *testing.T) {
	for _, name := range []string{"00000002.wal", "00000004.wal"} {
		dir, addresses := filled(t)
		require.EqualValues(t, 4, addresses[99].Segment())
		require.NoError(t, os.Remove(filepath.Join(dir, name)))
		_, err := Open(on(vfs.Default), dir, small)
		require.ErrorContains(t, err, name+" is damaged at offset 0: the segment is missing")
	}
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	dir, _ := filled(t)
	editFile(t, filepath.Join(dir, "00000001.wal"), func(b []byte) []byte {
		b[8] = 2
		binary.LittleEndian.PutUint32(b[24:], crc32.Checksum(b[:24], castagnoli))
		return b
	})
	_, err := Open(on(vfs.Default), dir, small)
	require.ErrorContains(t, err, "has log format 2, and this release reads format 1")
}

func TestGoldenBytes(t *testing.T) {
	dir := t.TempDir()
	l := open(t, vfs.Default, dir)
	commit(t, l, []byte("hi"))
	require.NoError(t, l.Close())
	b, err := os.ReadFile(filepath.Join(dir, "00000001.wal"))
	require.NoError(t, err)
	require.Equal(t, "4d494c4c5257414c01000000010000000000b49300000000146810cf"+ // segment header
		"020000001c000000c2d99df5079ce7d96869"+ // the record
		"000000002e00000000000000a1bba7cc", // its witness
		hex.EncodeToString(bytes.TrimRight(b, "\x00")))
}

func TestAFailedSyncIsNeverRetried(t *testing.T) {
	failing := false
	l := open(t, errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if failing && op.Kind == errorfs.OpFileSyncData {
			return syscall.EIO
		}
		return nil
	})), "log")
	end := l.End()
	_, err := l.Append([]byte("x"))
	require.NoError(t, err)
	failing = true
	require.ErrorContains(t, l.Sync(), "input/output error")
	failing = false
	require.ErrorContains(t, l.Sync(), "input/output error")
	require.Equal(t, end, l.End())
}

func TestAFullDiskPasses(t *testing.T) {
	full := false
	l := open(t, errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if full && op.Kind == errorfs.OpFilePreallocate {
			return syscall.ENOSPC
		}
		return nil
	})), "log")
	full = true
	_, err := l.Append(make([]byte, small.SegmentBytes))
	require.ErrorIs(t, err, syscall.ENOSPC)
	commit(t, l, []byte("fits"))
	full = false
	commit(t, l, make([]byte, small.SegmentBytes))
	got, err := readAll(l)
	require.NoError(t, err)
	require.Len(t, got, 2)
}

func TestTrimDeletesWholeSegmentsOnly(t *testing.T) {
	dir, addresses := filled(t)
	l := open(t, vfs.Default, dir)
	require.NoError(t, l.TrimBefore(addresses[40]))
	require.ErrorIs(t, l.ReadAt(make([]byte, 1), addresses[0]), ErrTrimmed)
	require.NoError(t, l.ReadAt(make([]byte, 1), addresses[39]))
	require.Equal(t, 3*small.SegmentBytes, l.DiskBytes())
	require.EqualValues(t, 60*(recordHeaderBytes+1000)+recordHeaderBytes, l.BytesFrom(addresses[40]))
	require.NoError(t, l.TrimBefore(^Address(0)))
	require.Len(t, l.Segments(), 1)
	require.NoError(t, l.Close())
}

// On the real file system, so that direct writes meet buffered reads.
func TestReadersFollowTheWriter(t *testing.T) {
	const records = 600
	payload := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, 1+i*37%5000) }
	l := open(t, vfs.Default, t.TempDir())
	var readers sync.WaitGroup
	for range 2 {
		readers.Go(func() {
			for i, c := 0, l.NewCursor(0); i < records; {
				switch _, got, err := c.Next(); {
				case errors.Is(err, io.EOF):
					time.Sleep(100 * time.Microsecond)
				case err != nil || !bytes.Equal(got, payload(i)):
					t.Errorf("record %d is wrong: %v", i, err)
					return
				default:
					i++
				}
			}
		})
	}
	for i := range records {
		commit(t, l, payload(i))
	}
	readers.Wait()
	require.NoError(t, l.Close())
}
