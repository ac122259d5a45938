// Package manual holds the README and the manual to what they say.
package manual

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/loopback"
	"github.com/millrace/millrace/test/internal/markdown"
	"github.com/millrace/millrace/test/internal/process"
)

const (
	patience     = time.Minute
	buildTimeout = 15 * time.Minute
	pollInterval = 100 * time.Millisecond
)

var checkout, _ = filepath.Abs("../..")

func read(t *testing.T, path ...string) markdown.Page {
	t.Helper()
	page, err := markdown.Read(filepath.Join(path...))
	require.NoError(t, err)
	return page
}

func glob(t *testing.T, dir, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	require.NoError(t, err)
	require.NotEmpty(t, paths, "%s in %s", pattern, dir)
	return paths
}

func claimHost(t *testing.T) string {
	t.Helper()
	host, release, err := loopback.Claim()
	require.NoError(t, err)
	t.Cleanup(release)
	return host
}

// terminal runs programs in one directory, with more variables than the test has.
type terminal struct {
	t   *testing.T
	dir string
	env []string
}

func (m terminal) command(ctx context.Context, line ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, line[0], line[1:]...)
	cmd.Dir = m.dir
	cmd.Env = append(append(cmd.Environ(), "CGO_ENABLED=0"), m.env...)
	return cmd
}

// run returns the standard output of a program that must succeed.
func (m terminal) run(line ...string) string { return m.runWithin(patience, line...) }

func (m terminal) runWithin(timeout time.Duration, line ...string) string {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(m.t.Context(), timeout)
	defer cancel()
	var stderr bytes.Buffer
	cmd := m.command(ctx, line...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	require.NoError(m.t, err, "%s\n%s%s", cmd, output, &stderr)
	return string(output)
}

// start runs a program until the test ends, and waits until it is ready.
func (m terminal) start(ready func() error, line ...string) *process.Process {
	m.t.Helper()
	p, err := process.Start(m.command(context.WithoutCancel(m.t.Context()), line...), filepath.Join(m.t.TempDir(), "log"))
	require.NoError(m.t, err)
	m.t.Cleanup(p.Kill)
	ctx, cancel := context.WithTimeout(m.t.Context(), patience)
	defer cancel()
	require.NoError(m.t, p.Await(ctx, ready))
	return p
}

// succeeds returns a check for start.
func (m terminal) succeeds(line ...string) func() error {
	return func() error { return process.Run(m.command(m.t.Context(), line...)) }
}

func (m terminal) readFile(name string) string {
	m.t.Helper()
	content, err := os.ReadFile(filepath.Join(m.dir, name))
	require.NoError(m.t, err)
	return string(content)
}
