package manual

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/millrace/millrace"

// test/e2e installs the packaged chart.
func TestDist(t *testing.T) {
	t.Parallel()
	const version, image = "1.2.3", "registry.example.com/millrace:1.2.3"
	user := terminal{t: t, dir: t.TempDir()}
	user.runWithin(buildTimeout, "make", "-C", checkout, "dist", "DIST="+user.dir, "VERSION=v"+version, "IMAGE="+image,
		"PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH, "DIST_FLAGS=")

	name, chart := fmt.Sprintf("millrace_%s_%s_%s", version, runtime.GOOS, runtime.GOARCH), "millrace-"+version+".tgz"
	require.Equal(t, name+".tar.gz: OK\n"+chart+": OK\n", user.run("shasum", "-a", "256", "-c", "SHA256SUMS"))

	user.run("tar", "-xzf", chart)
	require.Contains(t, user.readFile("millrace/values.yaml"), "\nimage: "+image+"\n")

	user.run("tar", "-xzf", name+".tar.gz")
	require.FileExists(t, filepath.Join(user.dir, name, "LICENSE"))
	program := filepath.Join(user.dir, name, "millrace")
	require.Equal(t, "millrace v"+version+"\n", user.run(program, "version"))
	tryOut(t, program)
}

func TestGoInstall(t *testing.T) {
	t.Parallel()
	repository, version := publish(t)
	user := terminal{t: t, dir: t.TempDir()}
	// Any other module cache would have every dependency compiled again, so this one is borrowed.
	cache := strings.TrimSpace(user.run("go", "env", "GOMODCACHE"))
	t.Cleanup(func() { forget(t, cache, version) })
	user.env = []string{
		"GOBIN=" + user.dir, "GOPRIVATE=" + module, "GONOPROXY=" + module, "GOSUMDB=off", "GOPROXY=file://" + cache + "/cache/download",
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}
	user.runWithin(buildTimeout, "go", "install", module+"/cmd/millrace@"+version, module+"/cmd/millrace-operator@"+version)

	t.Run("millrace", func(t *testing.T) {
		t.Parallel()
		program := filepath.Join(user.dir, "millrace")
		require.Equal(t, "millrace "+version+"\n", terminal{t: t}.run(program, "version"))
		tryOut(t, program)
	})
	t.Run("millrace-operator", func(t *testing.T) {
		t.Parallel()
		program := filepath.Join(user.dir, "millrace-operator")
		require.Equal(t, "millrace-operator "+version+"\n", terminal{t: t}.run(program, "-version"))
		tryOperator(t, program)
	})
}

// publish commits the checkout's files, as they are now, to a new repository, under a tag that names them.
func publish(t *testing.T) (repository, version string) {
	repository = t.TempDir()
	git := terminal{t: t, dir: checkout, env: []string{
		"GIT_DIR=" + repository, "GIT_WORK_TREE=" + checkout, "GIT_CONFIG_GLOBAL=" + os.DevNull,
	}}
	git.run("git", "init")
	git.run("git", "add", "--all")
	git.run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--message=Publish")
	version = "v0.0.0-test.g" + strings.TrimSpace(git.run("git", "rev-parse", "--short=12", "HEAD"))
	git.run("git", "tag", version)
	return repository, version
}

// forget takes a version out of the module cache, with the clone that it came from.
func forget(t *testing.T, cache, version string) {
	source := filepath.Join(cache, module+"@"+version)
	_ = terminal{t: t}.command(context.WithoutCancel(t.Context()), "chmod", "-R", "u+w", source).Run() // absent after a failed install
	clone := filepath.Join(cache, "cache/vcs", fmt.Sprintf("%x", sha256.Sum256([]byte("git3:https://"+module))))
	downloads := filepath.Join(cache, "cache/download", module, "@v")
	files, _ := filepath.Glob(filepath.Join(downloads, version+".*"))
	for _, path := range append(files, filepath.Join(downloads, "list"), source, clone, clone+".info", clone+".lock") {
		assert.NoError(t, os.RemoveAll(path))
	}
}
