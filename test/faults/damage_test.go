package faults

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/rmq"
)

// Patterns for a member's files.
const (
	memberFile = "member"
	segments   = "state/log/*.wal"
	tables     = "state/checkpoint/*.sst"
	manifests  = "state/checkpoint/MANIFEST-*"
)

func (m *member) files(pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(m.DataDir, "broker", pattern)) // The patterns are well formed.
	return paths
}

// idOf returns the Raft id on a member's volume.
func (g *group) idOf(m *member) uint64 {
	g.t.Helper()
	file, err := os.Open(m.files(memberFile)[0])
	require.NoError(g.t, err)
	defer file.Close()
	var identity struct{ ID uint64 }
	require.NoError(g.t, json.NewDecoder(file).Decode(&identity))
	require.NotZero(g.t, identity.ID)
	return identity.ID
}

// spotBytes is enough to tell a spot from whatever may come to be in its place.
const spotBytes = 16

// A spot is some bytes of a file that are in use.
type spot struct {
	path   string
	offset int
}

// An aim finds a spot on a member's disk.
type aim func(*member, *traffic) (spot, error)

// atMessage aims at the body of the oldest message, or of the newest that the member has.
func atMessage(newest bool) aim {
	return func(m *member, tr *traffic) (spot, error) {
		sends, paths := tr.where(send.confirmed), m.files(segments)
		if newest {
			slices.Reverse(sends)
		}
		for _, s := range sends {
			for _, path := range paths {
				content, err := os.ReadFile(path)
				if err != nil {
					return spot{}, err
				}
				if offset := bytes.Index(content, s.body()); offset >= 0 {
					return spot{path, offset + newRandom().IntN(s.bodyBytes-spotBytes)}, nil
				}
			}
		}
		return spot{}, fmt.Errorf("no message is in %s", paths)
	}
}

// atStart aims near the start of the last file of a kind. A table begins with its keys and values.
func atStart(pattern string) aim {
	return func(m *member, _ *traffic) (spot, error) {
		paths := m.files(pattern)
		if len(paths) == 0 {
			return spot{}, fmt.Errorf("%s has no %s", m.name, pattern)
		}
		return spot{paths[len(paths)-1], newRandom().IntN(2 * spotBytes)}, nil
	}
}

// flip inverts the bytes at a spot, and returns what is there now.
func (s spot) flip() (_ []byte, err error) {
	file, err := os.OpenFile(s.path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Sync(), file.Close()) }()
	content := make([]byte, spotBytes)
	if _, err := file.ReadAt(content, int64(s.offset)); err != nil {
		return nil, err
	}
	for i := range content {
		content[i] ^= 0xff
	}
	_, err = file.WriteAt(content, int64(s.offset))
	return content, err
}

// rid returns an error while the flipped bytes are still there.
func (s spot) rid(flipped []byte) error {
	content, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if bytes.HasPrefix(content[min(s.offset, len(content)):], flipped) {
		return fmt.Errorf("%s is still damaged at byte %d", s.path, s.offset)
	}
	return err
}

// damaged starts a group under load, lets harm be done to its leader or to a follower, and
// expects it to become whole by itself, with a copy on the victim that is fit to serve.
func damaged(t *testing.T, harm func(g *group, tr *traffic, victim *member)) {
	t.Parallel()
	for _, r := range []role{leader, follower} {
		t.Run(string(r), func(t *testing.T) {
			t.Parallel()
			g := startGroup(t, smallDisk)
			tr := newTraffic(g, "orders")
			tr.produce(rmq.ProducerOptions{OwnTimeout: true}, goClient)
			// Wait for a checkpoint: then it has something to lose, and recovery skips the oldest message.
			victim := g.pick(r, 0)
			before := victim.files(tables)
			eventually(t, func() error {
				if slices.Equal(before, victim.files(tables)) {
					return fmt.Errorf("%s has saved no checkpoint", victim.name)
				}
				return nil
			})
			if r == leader {
				g.handOver(victim)
			}
			harm(g, tr, victim)
			g.expectRepaired(victim, tr)
		})
	}
}

func (g *group) expectRepaired(victim *member, tr *traffic) {
	g.t.Helper()
	g.awaitWhole()
	g.handOver(victim)
	tr.finish()
	g.awaitEqualDigests()
}

// flipAt damages a member, and returns a check that the damage is gone.
func flipAt(at aim, m *member, tr *traffic) (gone func() error) {
	tr.t.Helper()
	// A running server may delete a file between the aim and the flip.
	eventually(tr.t, func() error {
		target, err := at(m, tr)
		if err != nil {
			return err
		}
		flipped, err := target.flip()
		gone = func() error { return target.rid(flipped) }
		return err
	})
	return gone
}

func TestFlipWhileRunning(t *testing.T) {
	t.Parallel()
	for name, at := range map[string]aim{
		"log": atMessage(false), "table": atStart(tables), "manifest": atStart(manifests), "member": atStart(memberFile),
	} {
		t.Run(name, func(t *testing.T) {
			damaged(t, func(g *group, tr *traffic, victim *member) {
				gone := flipAt(at, victim, tr)
				tr.reread() // It may be given nothing for a while, but never a wrong byte.
				eventually(g.t, gone)
			})
		})
	}
}

func TestFlipWhileStopped(t *testing.T) {
	t.Parallel()
	for name, at := range map[string]aim{
		"log": atMessage(false), "log-end": atMessage(true), "table": atStart(tables), "manifest": atStart(manifests), "member": atStart(memberFile),
	} {
		t.Run(name, func(t *testing.T) {
			damaged(t, func(g *group, tr *traffic, victim *member) {
				victim.Kill()
				gone := flipAt(at, victim, tr)
				g.launch(victim)
				eventually(g.t, gone)
			})
		})
	}
}

func TestWipe(t *testing.T) {
	damaged(t, func(g *group, _ *traffic, victim *member) {
		before := g.idOf(victim)
		g.wipe(victim)
		g.launch(victim)
		g.awaitWhole()
		require.NotEqual(g.t, before, g.idOf(victim), "an empty volume took the id of the one that it replaced")
	})
}

func (g *group) wipe(m *member) {
	g.t.Helper()
	m.Kill()
	require.NoError(g.t, os.RemoveAll(m.DataDir))
}
