// Package faults kills, freezes, partitions and damages real servers, while RocketMQ's
// official clients send and consume through each group's stable address.
package faults

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/loopback"
	"github.com/millrace/millrace/test/internal/maven"
	"github.com/millrace/millrace/test/internal/need"
	"github.com/millrace/millrace/test/internal/rmq"
	"github.com/millrace/millrace/test/internal/server"
	"github.com/millrace/millrace/test/interop/java"
)

var (
	rounds = flag.Int("rounds", 6, "faults that TestFailover injects")
	seed   = flag.Uint64("seed", 1, "chooses the faults, their victims and the bytes to flip")
	timed  = flag.Bool("timed", false, "assert on time too, which needs a quiet machine")
)

const (
	// patience covers the slowest recovery of a client: a pull that times out, a
	// heartbeat or route poll, and a rebalance, at 30, 30 and 20 s.
	patience = 2 * time.Minute
	// Scenarios mostly wait on timers, so more run at once than there are cores.
	defaultParallel = "14"
)

// scratch holds the builds and every log.
var scratch string

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	if err := flag.Set("test.parallel", defaultParallel); err != nil {
		return err
	}
	if scratch, err = os.MkdirTemp("", "millrace-faults-"); err != nil {
		return err
	}
	if err := rmq.LogGoTo(filepath.Join(scratch, "go-client.log")); err != nil {
		return err
	}
	failed := m.Run() != 0
	for _, jvm := range []*java.JVM{java5.jvm, java4.jvm} {
		if jvm != nil {
			jvm.Kill()
		}
	}
	if failed {
		return fmt.Errorf("the seed was %d; the servers' and clients' logs are kept in %s", *seed, scratch)
	}
	return os.RemoveAll(scratch)
}

var millraceBinary = sync.OnceValues(func() (string, error) { return server.Binary(scratch) })

// A client is one of the official ones.
type client struct {
	name string
	rmq.Client
}

var goClient = client{"go", rmq.Go{}}

// A javaClient is started on first use and shared by all scenarios.
type javaClient struct {
	name, release string

	once sync.Once
	jvm  *java.JVM
	err  error
}

var (
	java5 = &javaClient{name: "java5", release: java.Release5}
	java4 = &javaClient{name: "java4", release: java.Release4}
)

func (j *javaClient) start() {
	j.once.Do(func() {
		home := filepath.Join(scratch, j.name)
		var classpath string
		if classpath, j.err = java.Build(home, j.release); j.err == nil {
			j.jvm, j.err = java.Start(classpath, home)
		}
	})
}

func allClients(t *testing.T) []client {
	need.Met(t, "Maven and a JDK", maven.Installed())
	var starts sync.WaitGroup
	starts.Go(java5.start)
	starts.Go(java4.start)
	starts.Wait()
	require.NoError(t, errors.Join(java5.err, java4.err))
	return []client{goClient, {java5.name, java5.jvm}, {java4.name, java4.jvm}}
}

// aloneIfTimed lets a scenario share the machine, unless its times are asserted on.
func aloneIfTimed(t *testing.T) {
	if !*timed {
		t.Parallel()
	}
}

func newRandom() *rand.Rand { return rand.New(rand.NewPCG(*seed, 0)) }

func claimHost(t *testing.T) string {
	host, release, err := loopback.ClaimIn(7)
	require.NoError(t, err)
	t.Cleanup(release)
	return host
}

// eventually fails the test with check's last error if patience runs out first.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", patience, err)
		}
		time.Sleep(200 * time.Millisecond)
	}
}
