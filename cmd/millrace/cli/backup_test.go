package cli_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/client/clienttest"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/protocol/cat/cattest"
	"github.com/millrace/millrace/dataplane/web/api"
)

func offline(t *testing.T, args ...string) outcome {
	return execute(t.Context(), strings.NewReader(""), args...)
}

func restored(t *testing.T, file string) string {
	dir := filepath.Join(t.TempDir(), "data")
	require.NoError(t, offline(t, "restore", file, "--data-dir", dir).err)
	return dir
}

func inDir(dir string) func(*config.Config) { return func(c *config.Config) { c.DataDir = dir } }

func smallDisks(c *config.Config) { c.Broker.MaxDisk, c.Monitor.MaxDisk = 128<<20, 64<<20 }

func eventually(t *testing.T, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting")
	}
}

func statusOf(t *testing.T, s *clienttest.Server) (status api.Status) {
	require.NoError(t, json.Unmarshal([]byte(shell{t, s.HTTP}.run("", "status", "-o", "json")), &status))
	return status
}

func awaitReady(t *testing.T, group []*clienttest.Server) {
	for _, s := range group {
		eventually(t, func() bool {
			status := statusOf(t, s)
			current := 0
			for _, m := range status.Broker.Members {
				if m.State == "current" {
					current++
				}
			}
			return status.Ready && current == len(group)
		})
	}
}

func TestABackupUnderLoadHasAllThatWasConfirmed(t *testing.T) {
	t.Parallel()
	group := clienttest.StartGroup(t, 3)
	awaitReady(t, group)
	broker := shell{t, group[0].NameServer}
	broker.run("first\nsecond\n", "send", "consumed")
	consumed := broker.run("", "tail", "consumed", "--group", "g", "--from-beginning", "--count", "1")

	var confirmed atomic.Int64
	var stop atomic.Bool
	var load sync.WaitGroup
	load.Go(func() {
		for !stop.Load() && broker.try(strings.Repeat(fmt.Sprintln(confirmed.Load(), strings.Repeat("x", 1000)), 50), "send", "busy").err == nil {
			confirmed.Add(1)
		}
	})
	eventually(t, func() bool { return confirmed.Load() > 20 })
	follower := group[0]
	if statusOf(t, follower).Role == "leader" {
		follower = group[1]
	}
	file, before := filepath.Join(t.TempDir(), "backup"), int(confirmed.Load())
	o := shell{t, follower.HTTP}.try("", "backup", file)
	stop.Store(true)
	load.Wait()
	require.NoError(t, o.err)
	require.Contains(t, offline(t, "inspect", file).stdout, "sound")

	// One member is restored, and the others copy it.
	dir := restored(t, file)
	again := clienttest.StartGroup(t, 3, func(c *config.Config) {
		if c.Name == "n0" {
			c.DataDir = dir
		}
	})
	awaitReady(t, again)
	again[0].Stop()
	broker = shell{t, again[1].NameServer}
	eventually(t, func() bool { return broker.try("third", "send", "consumed").err == nil })
	rest := broker.run("", "tail", "consumed", "--group", "g", "--count", "2")
	require.ElementsMatch(t, []string{"first", "second", "third"}, strings.Fields(consumed+rest))

	stored := statusOf(t, again[1]).Broker.Messages - 3
	copies := map[string]int{}
	for line := range strings.Lines(broker.run("", "tail", "busy", "--from-beginning", "--count", fmt.Sprint(stored))) {
		copies[strings.Fields(line)[0]]++
	}
	for i := range before {
		require.GreaterOrEqual(t, copies[strconv.Itoa(i)], 50, "send %d", i)
	}
}

func TestTheWayBackFromALostMajority(t *testing.T) {
	t.Parallel()
	group := clienttest.StartGroup(t, 2)
	awaitReady(t, group)
	shell{t, group[0].NameServer}.run("kept", "send", "t")
	group[1].Stop()

	file, survivor := filepath.Join(t.TempDir(), "backup"), shell{t, group[0].HTTP}
	require.ErrorContains(t, survivor.try("", "backup", file).err, "--survivor")
	left, _ := filepath.Glob(file + "*")
	require.Empty(t, left)
	survivor.run("", "backup", file, "--survivor")
	again := clienttest.Start(t, inDir(restored(t, file)))
	require.Equal(t, "kept\n", shell{t, again.NameServer}.run("", "tail", "t", "--from-beginning", "--count", "1"))
}

func TestABadBackupRestoresNothing(t *testing.T) {
	t.Parallel()
	server := clienttest.Start(t, smallDisks)
	shell{t, server.NameServer}.run("a", "send", "t")
	whole := shell{t, server.HTTP}.run("", "backup", "-")
	flipped := []byte(whole)
	flipped[len(flipped)-2] ^= 1
	dir := t.TempDir()
	for cause, content := range map[string]string{"not a backup": "text", "cut short": whole[:len(whole)-20], "damaged": string(flipped)} {
		o := execute(t.Context(), strings.NewReader(content), "restore", "-", "--data-dir", dir)
		require.ErrorContains(t, o.err, cause)
	}
	require.ErrorContains(t, offline(t, "run", "--data-dir", dir).err, "did not finish")

	restore := func(flags ...string) error {
		return execute(t.Context(), strings.NewReader(whole), append(flags, "restore", "-", "--data-dir", dir)...).err
	}
	require.NoError(t, restore())
	require.ErrorContains(t, restore(), "already has data")
	require.NoError(t, execute(t.Context(), nil, "restore", "missing", "--data-dir", dir, "--if-empty").err)
}

func TestInspectNamesTheDamage(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.ErrorContains(t, offline(t, "inspect", dir).err, "not a data directory")
	server := clienttest.Start(t, inDir(dir), smallDisks)
	shell{t, server.NameServer}.run("", "send", "t", "needle")
	require.ErrorContains(t, offline(t, "inspect", dir).err, "is another server using it")
	server.Stop()
	o := offline(t, "inspect", dir)
	require.NoError(t, o.err)
	require.Equal(t, 5, strings.Count(o.stdout, "sound"), o.stdout)

	segment := filepath.Join(dir, "broker", "state", "log", "00000001.wal")
	content, err := os.ReadFile(segment)
	require.NoError(t, err)
	damaged := strings.Replace(string(content), "needle", "noodle", 1)
	require.NoError(t, os.WriteFile(segment, []byte(damaged), 0o600))
	o = offline(t, "inspect", dir)
	require.ErrorContains(t, o.err, "there is damage")
	require.Contains(t, o.stdout, "00000001.wal is damaged at offset")
	after, err := os.ReadFile(segment)
	require.NoError(t, err)
	require.True(t, damaged == string(after), "inspecting has changed the file")
}

func TestARestoredMonitorHasItsReportsAndTraces(t *testing.T) {
	t.Parallel()
	server := clienttest.Start(t, smallDisks, func(c *config.Config) { c.Broker.Enabled = false })
	conn, err := net.Dial("tcp", server.CAT)
	require.NoError(t, err)
	defer conn.Close()
	at := time.Now()
	tree := cattest.Tree{Domain: "shop", IP: "10.0.0.1", ID: "shop-1", Root: cattest.Node{At: at, Type: "URL", Name: "/pay", Status: "0", Duration: time.Second}}.NT1()
	_, err = conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(tree))), tree...))
	require.NoError(t, err)
	report := func(s *clienttest.Server) string {
		return shell{t, s.HTTP}.run("", "report", "transaction", "--domain", "shop", "--from", at.Add(-time.Hour).Format(time.RFC3339), "--to", at.Add(time.Hour).Format(time.RFC3339))
	}
	eventually(t, func() bool { return strings.Contains(report(server), "/pay") })

	file := filepath.Join(t.TempDir(), "backup")
	shell{t, server.HTTP}.run("", "backup", file)
	again := clienttest.Start(t, smallDisks, inDir(restored(t, file)))
	eventually(t, func() bool { return report(again) == report(server) })
	require.Contains(t, shell{t, again.HTTP}.run("", "trace", "shop-1"), "/pay")
}
