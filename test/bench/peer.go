package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/millrace/millrace/test/internal/loopback"
	"github.com/millrace/millrace/test/internal/process"
	"github.com/millrace/millrace/test/internal/server"
)

// A peer is a kind of server, with its settings. Rows that name the same JVM peer share one running server.
type peer struct {
	name string
	jvm  bool
	// start runs the server with nothing stored, adds its processes to the instance, and waits until it is ready.
	start func(context.Context, *instance) error
}

// An instance is a running peer. Its processes are frozen, thawed and killed together.
type instance struct {
	*bench
	// product names the program and its release, for the report.
	product string
	// host is a loopback address, and dir a directory, of its own.
	host, dir string
	// servers are the processes whose CPU and memory count. helpers, such as a name server, do not,
	// and clients count as load.
	servers, helpers, clients []*process.Process
	// millrace is set if the peer is one Millrace server.
	millrace *server.Server
	// group is set if it is several. millrace is then the member at host.
	group []*server.Server
	// discard, if set, makes a server that outlives its rounds delete all messages.
	discard func(context.Context) error

	warmed   bool
	cleanUps []func()
}

func (b *bench) start(ctx context.Context, p *peer) (*instance, error) {
	dir, err := os.MkdirTemp(b.scratch, p.name+"-")
	if err != nil {
		return nil, err
	}
	in := &instance{bench: b, dir: dir, cleanUps: []func(){func() { _ = os.RemoveAll(dir) }}}
	if in.host, err = in.claimHost(); err == nil {
		err = p.start(ctx, in)
	}
	if err != nil {
		in.remove()
		return nil, err
	}
	return in, nil
}

// claimHost returns a loopback address that is the instance's until it is removed.
func (in *instance) claimHost() (string, error) {
	host, release, err := loopback.Claim()
	if err == nil {
		in.cleanUps = append(in.cleanUps, release)
	}
	return host, err
}

// await polls ready until it succeeds. If the server exits or a minute passes, the error holds the end of its output.
func (in *instance) await(ctx context.Context, ready func() error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return in.servers[0].Await(ctx, ready)
}

func (in *instance) processes() []*process.Process {
	return slices.Concat(in.clients, in.servers, in.helpers)
}

func (in *instance) freeze() error { return in.signal(syscall.SIGSTOP) }
func (in *instance) thaw() error   { return in.signal(syscall.SIGCONT) }

func (in *instance) signal(signal syscall.Signal) (err error) {
	for _, p := range in.processes() {
		err = errors.Join(err, p.Signal(signal))
	}
	return err
}

func (in *instance) remove() {
	for _, p := range in.processes() {
		p.Kill()
	}
	for _, cleanUp := range slices.Backward(in.cleanUps) {
		cleanUp()
	}
}
