// Package interop drives the millrace binary with RocketMQ's official clients and
// with bare sockets.
package interop

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/millrace/millrace/test/internal/apache"
	"github.com/millrace/millrace/test/internal/loopback"
	"github.com/millrace/millrace/test/internal/rmq"
	"github.com/millrace/millrace/test/internal/server"
)

var useApache = flag.Bool("apache", false, "run against Apache RocketMQ, leaving out scenarios that need Millrace's own process")

// Scenarios mostly wait on clients' timers, so far more run at once than there are cores.
const defaultParallel = "-test.parallel=32"

const scratchVariable = "MILLRACE_INTEROP_SCRATCH"

// scratch holds what scenarios share: builds, and the clients' logs and offset files.
var scratch = os.Getenv(scratchVariable)

func TestMain(m *testing.M) {
	run := runInChild
	if scratch != "" {
		run = func() error { return runTests(m) }
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// runInChild starts the tests again in a process with the right environment: the
// Go client reads its offset directory before any code here can set it.
func runInChild() error {
	dir, err := os.MkdirTemp("", "millrace-interop-")
	if err != nil {
		return err
	}
	child := exec.Command(os.Args[0], append([]string{defaultParallel}, os.Args[1:]...)...)
	child.Env = append(os.Environ(), scratchVariable+"="+dir, rmq.GoOffsetDirVariable+"="+filepath.Join(dir, "go-offsets"))
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	if err := child.Run(); err != nil {
		return fmt.Errorf("%w; the clients' logs are kept in %s", err, dir)
	}
	return os.RemoveAll(dir)
}

func runTests(m *testing.M) error {
	if err := rmq.LogGoTo(filepath.Join(scratch, "go-client.log")); err != nil {
		return err
	}
	m.Run()
	close(finished)
	shared.Wait()
	return nil
}

var (
	finished = make(chan struct{})
	shared   sync.WaitGroup
)

// atFinish ends something that scenarios share, after the last of them.
func atFinish(end func()) {
	shared.Go(func() {
		<-finished
		end()
	})
}

var millraceBinary = sync.OnceValues(func() (string, error) { return server.Binary(scratch) })

// apacheHost starts the one Apache RocketMQ that serves all scenarios under -apache.
var apacheHost = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(scratch, "apache")
	classpath, err := apache.Install(dir)
	if err != nil {
		return "", err
	}
	host, release, err := loopback.Claim()
	if err != nil {
		return "", err
	}
	atFinish(release)
	s := apache.Server{
		Classpath: classpath, Host: host, Dir: dir, BrokerFlags: []string{"-Xmx1g", "-XX:TieredStopAtLevel=1"},
		// On a busy machine the broker would refuse sends that wait 200 ms.
		Settings: "brokerFastFailureEnable=false\nosPageCacheBusyTimeOutMills=30000\n" +
			// What Millrace has on by default.
			"enablePropertyFilter=true\ntraceTopicEnable=true\nrecallMessageEnable=true\ntransactionCheckInterval=1000\n",
	}
	if err := s.Start(context.Background()); err != nil {
		return "", err
	}
	atFinish(s.Kill)
	return host, nil
})
