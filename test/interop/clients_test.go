package interop

import (
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/maven"
	"github.com/millrace/millrace/test/internal/need"
	"github.com/millrace/millrace/test/internal/rmq"
	"github.com/millrace/millrace/test/interop/java"
)

// A client is started on first use and shared by all scenarios.
type client struct {
	name string
	open func(*testing.T) rmq.Client
}

var (
	java5Build = javaBuild(java.Release5)
	java4Build = javaBuild(java.Release4)

	goClient    = client{"go", func(*testing.T) rmq.Client { return rmq.Go{} }}
	java5       = javaClient("java5", java5Build)
	java4       = javaClient("java4", java4Build)
	java5Binary = javaClient("java5-binary", java5Build, java.BinaryHeaders)
	java4Binary = javaClient("java4-binary", java4Build, java.BinaryHeaders)

	allClients  = []client{goClient, java5, java4}
	javaClients = []client{java5, java4}
	// allCodecs adds the Java clients with binary headers.
	allCodecs = []client{goClient, java5, java4, java5Binary, java4Binary}
)

func javaBuild(version string) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		return java.Build(filepath.Join(scratch, "driver-"+version), version)
	})
}

func javaClient(name string, build func() (string, error), flags ...string) client {
	start := sync.OnceValues(func() (*java.JVM, error) {
		classpath, err := build()
		if err != nil {
			return nil, err
		}
		home := filepath.Join(scratch, name)
		if err := os.Mkdir(home, 0o700); err != nil {
			return nil, err
		}
		jvm, err := java.Start(classpath, home, flags...)
		if err == nil {
			atFinish(jvm.Kill)
		}
		return jvm, err
	})
	return client{name, func(t *testing.T) rmq.Client {
		need.Met(t, "Maven and a JDK", maven.Installed())
		jvm, err := start()
		require.NoError(t, err)
		return jvm
	}}
}

// each runs a scenario with every one of the clients at once.
func each(t *testing.T, clients []client, scenario func(*testing.T, rmq.Client)) {
	for _, c := range clients {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			scenario(t, c.open(t))
		})
	}
}

// acrossRestarts runs a scenario with every client and both ways of ending the server.
func acrossRestarts(t *testing.T, scenario func(w *world, c rmq.Client, restart func())) {
	for name, signal := range map[string]os.Signal{"SIGTERM": syscall.SIGTERM, "SIGKILL": os.Kill} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			each(t, allClients, func(t *testing.T, c rmq.Client) {
				w := newMillraceWorld(t, t.TempDir())
				scenario(w, c, func() { w.restart(signal) })
			})
		})
	}
}
