package process

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAProgramOutlivesTheThreadThatAskedForIt(t *testing.T) {
	var programs []*Process
	for range 2 { // The main thread never ends, and one of these may get it.
		var p *Process
		started := make(chan error)
		go func() {
			runtime.LockOSThread()
			var err error
			p, err = Start(exec.Command("sleep", "600"), filepath.Join(t.TempDir(), "log"))
			started <- err
		}()
		require.NoError(t, <-started)
		t.Cleanup(p.Kill)
		programs = append(programs, p)
	}
	require.Never(t, func() bool { return !programs[0].Running() || !programs[1].Running() }, 200*time.Millisecond, pollInterval)
}
