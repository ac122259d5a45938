package manual

import (
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/server"
)

// The sections of the README that have commands. test/e2e runs those that need a cluster.
const (
	runIt        = "run-it"
	onKubernetes = "run-it-on-kubernetes"
)

func TestTheReadmesCommands(t *testing.T) {
	t.Parallel()
	commands := read(t, checkout, "README.md").Commands
	require.ElementsMatch(t, []string{runIt, onKubernetes}, slices.Collect(maps.Keys(commands)), "commands that no test runs")

	source := terminal{t: t, dir: checkout}
	for _, line := range commands[runIt] {
		switch {
		case strings.HasPrefix(line, "make test"): // a step of CI in its own right
			source.run("sh", "-c", "MAKEFLAGS=--dry-run "+line)
		case strings.HasPrefix(line, "make "):
			source.runWithin(buildTimeout, "sh", "-c", line)
		}
	}
	tryOut(t, filepath.Join(checkout, "bin", "millrace"))
}

var subcommand = regexp.MustCompile(`^bin/millrace (\S+)`)

// tryOut gives a program the README's commands, in an empty directory and on an address of its own.
func tryOut(t *testing.T, program string) {
	host := claimHost(t)
	api := server.API{URL: "http://" + host + server.HTTPPort}
	user := terminal{t: t, dir: t.TempDir(), env: []string{"TMPDIR=" + t.TempDir()}}
	require.NoError(t, os.Mkdir(filepath.Join(user.dir, "bin"), 0o700))
	require.NoError(t, os.Symlink(program, filepath.Join(user.dir, "bin", "millrace")))

	// What each command prints, once the demo has got going. Every one must be in the README.
	prints := map[string]string{
		"send":   `^$`,
		"tail":   `^hello, world\n$`,
		"report": `URL +/\S+ +\d+`,
	}
	for _, line := range read(t, checkout, "README.md").Commands[runIt] {
		if strings.HasPrefix(line, "make ") {
			continue
		}
		words := subcommand.FindStringSubmatch(line)
		require.NotNil(t, words, "this test does not know how to run %q", line)
		if words[1] == "run" {
			running := user.start(api.Ready, "sh", "-c", subcommand.ReplaceAllString(line, "exec $0 --listen "+host))
			defer func() { assert.NoError(t, running.Stop(), running.Tail()) }()
			continue
		}
		require.Contains(t, prints, words[1], "say what %q prints", line)
		line = subcommand.ReplaceAllString(line, "$0 --server "+host)
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			output, err := user.command(t.Context(), "sh", "-c", line).Output()
			require.NoError(c, err)
			require.Regexp(c, prints[words[1]], string(output))
		}, patience, pollInterval, line)
		delete(prints, words[1])
	}
	require.Empty(t, prints)

	response, err := http.Get(api.URL)
	require.NoError(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Contains(t, string(page), "<title>Overview", "the console is built in")
}
