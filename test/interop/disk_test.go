package interop

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/need"
	"github.com/millrace/millrace/test/internal/process"
	"github.com/millrace/millrace/test/internal/rmq"
)

const (
	volumeBytes = 128 << 20
	// Batches are not compressed, which spares the client's CPU.
	fillBatch     = 16
	fillBodyBytes = 16 << 10
	// volumeBatches is how many batches the volume could hold at most.
	volumeBatches = volumeBytes / (fillBatch * fillBodyBytes)
)

// A cramped world lives on a small volume, and has a live group that is away.
type cramped struct {
	sender
	volume string
}

func newCramped(t *testing.T) cramped {
	volume := t.TempDir()
	mount := exec.Command("mount", "-t", "tmpfs", "-o", fmt.Sprint("size=", volumeBytes), "tmpfs", volume)
	need.Met(t, "root on Linux, to mount a small tmpfs", process.Run(mount))
	t.Cleanup(func() { assert.NoError(t, process.Run(exec.Command("umount", volume))) })

	w := newMillraceWorld(t, filepath.Join(volume, "data"))
	c := cramped{w.sender(rmq.Go{}), volume}
	c.catchUp(c.sendEach(w.messages(queues)...)).close()
	return c
}

func (w *world) batch() []rmq.Message {
	batch := make([]rmq.Message, fillBatch)
	for i := range batch {
		batch[i] = w.message(fillBodyBytes)
	}
	return batch
}

// fill sends until the server refuses, and returns what it confirmed.
func (c cramped) fill() (confirmed []rmq.Message) {
	c.t.Helper()
	for range volumeBatches {
		batch := c.batch()
		if _, err := c.try(rmq.Sync, batch...); err != nil {
			require.Regexp(c.t, `(?i)code: 14\b.*(disk|volume)`, err.Error())
			c.awaitRefusing(true)
			return confirmed
		}
		confirmed = append(confirmed, batch...)
	}
	c.t.Fatal("more unconsumed messages were confirmed than the volume holds")
	return nil
}

func (c cramped) awaitRefusing(want bool) {
	c.t.Helper()
	c.eventually(func() error {
		status, err := c.server.API().Status()
		if err == nil && status.Broker.Disk.Refusing != want {
			return fmt.Errorf("the status says refusing: %t", !want)
		}
		return err
	})
}

// catchUp brings the group back, to consume and commit the messages.
func (c cramped) catchUp(messages []rmq.Message) *inbox {
	c.t.Helper()
	in := c.subscribe(rmq.Go{}, rmq.ConsumerOptions{})
	in.await(messages...)
	c.awaitCommits(c.group)
	return in
}

// sendVolume sends a whole volume's worth of messages, waiting out refusals.
func (s sender) sendVolume() (sent []rmq.Message) {
	s.t.Helper()
	for range volumeBatches {
		batch := s.batch()
		s.eventually(func() error {
			_, err := s.try(rmq.Sync, batch...)
			return err
		})
		sent = append(sent, batch...)
	}
	return sent
}

// resumes checks that sends are back for good, not only until some reserve is spent.
func (c cramped) resumes(in *inbox) {
	c.t.Helper()
	in.await(c.sendVolume()...)
	c.awaitRefusing(false)
}

func TestDiskFilledByBacklog(t *testing.T) {
	t.Parallel()
	c := newCramped(t)
	backlog := c.fill()
	require.Greater(t, len(backlog)*fillBodyBytes, volumeBytes/4, "sends were refused with most of the volume unused")
	c.resumes(c.catchUp(backlog))
}

func TestRestartOnFullDisk(t *testing.T) {
	t.Parallel()
	c := newCramped(t)
	backlog := c.fill()
	c.restart(os.Kill)
	c.resumes(c.catchUp(backlog))
}

func TestDiskFilledByAnotherProgram(t *testing.T) {
	t.Parallel()
	c := newCramped(t)
	backlog := c.sendEach(c.batch()...)
	hoard := filepath.Join(c.volume, "hoard")
	err := os.WriteFile(hoard, make([]byte, volumeBytes), 0o600)
	require.True(t, errors.Is(err, syscall.ENOSPC), "filling the volume gave %v", err)

	// What the server had set aside may take a few more sends.
	in := c.catchUp(append(backlog, c.fill()...))
	require.NoError(t, os.Remove(hoard))
	c.resumes(in)
}
