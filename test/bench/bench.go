package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
)

// bench runs rows, one server at a time.
type bench struct {
	options
	scratch   string
	installed map[string]string
	// jvms are the JVM peers that are running, frozen but for their turns.
	jvms  map[*peer]*instance
	turns int
	// afterRow ends what the current row has started beside its servers.
	afterRow []func()
}

// measure returns the results of the rows that it got to, whether they failed or not.
func measure(ctx context.Context, o options) ([]result, error) {
	if err := checkMachine(o.dir); err != nil {
		return nil, err
	}
	machine, err := describeMachine()
	if err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp(o.dir, "millrace-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	if err := pinSelf(o.loadCPU); err != nil {
		return nil, err
	}
	b := &bench{options: o, scratch: scratch, installed: map[string]string{}, jvms: map[*peer]*instance{}}
	defer b.keepJVMsFor(nil)

	var results []result
	for i, r := range o.rows {
		began := time.Now()
		entries := b.compare(ctx, r)
		if ctx.Err() != nil {
			return results, ctx.Err()
		}
		results = append(results, result{
			Row: r.name, Title: r.title, Machine: machine, Began: began.Truncate(time.Second), Targets: r.targets, Entries: entries,
			Limit: fmt.Sprintf("%s or %s", humanize.Bytes(uint64(o.limit.volumeBytes)), o.limit.duration),
		})
		if o.out != "" {
			if err := saveResults(o.out, results); err != nil {
				return results, err
			}
		}
		b.keepJVMsFor(o.rows[i+1:])
		fmt.Fprintf(os.Stderr, "%s took %s\n", r.name, time.Since(began).Round(time.Second))
	}
	return results, nil
}

// install calls build, with a directory that does not exist yet, the first time that name is asked for.
// It returns what build did: a program's path or a class path.
func (b *bench) install(name string, build func(dir string) (string, error)) (string, error) {
	if path, done := b.installed[name]; done {
		return path, nil
	}
	dir := filepath.Join(b.scratch, "installed", name)
	path, err := build(dir)
	if err != nil {
		return "", errors.Join(fmt.Errorf("install %s: %w", name, err), os.RemoveAll(dir))
	}
	b.installed[name] = path
	return path, nil
}

// keepJVMsFor removes the JVMs that none of the rows needs.
func (b *bench) keepJVMsFor(rows []row) {
	for p, in := range b.jvms {
		needs := func(r row) bool {
			return slices.ContainsFunc(r.contenders, func(c contender) bool { return c.peer == p })
		}
		if !slices.ContainsFunc(rows, needs) {
			in.remove()
			delete(b.jvms, p)
		}
	}
}

// A seat is a contender during its row.
type seat struct {
	contender
	*entry
	// server is nil between rounds, unless it outlives them.
	server *instance
}

// compare takes the contenders in turn, so that a slow spell of the machine meets all. One that fails drops out.
func (b *bench) compare(ctx context.Context, r row) []entry {
	entries, seats := make([]entry, len(r.contenders)), make([]seat, len(r.contenders))
	for i, c := range r.contenders {
		entries[i].Name, seats[i] = c.label(), seat{contender: c, entry: &entries[i]}
	}
	for round := 1; round <= b.rounds; round++ {
		for i := range seats {
			s := &seats[i]
			if s.Error != "" || s.once && round > 1 || ctx.Err() != nil {
				continue
			}
			measured, err := b.play(ctx, s, s.once || round == b.rounds)
			if err == nil {
				err = measured.check()
			}
			if err != nil {
				s.Error = fmt.Sprintf("round %d: %v", round, err)
				fmt.Fprintf(os.Stderr, "%s: %s FAILED in %s\n", r.name, s.Name, s.Error)
				continue
			}
			s.Runs = append(s.Runs, measured)
			fmt.Fprintf(os.Stderr, "%s: %s, round %d: %s\n", r.name, s.Name, round, measured)
		}
	}
	for _, s := range seats {
		if s.server != nil && !s.peer.jvm {
			s.server.remove()
		}
	}
	for _, end := range b.afterRow {
		end()
	}
	b.afterRow = nil
	return entries
}

// play gives a contender one round, and leaves its server frozen or removed.
func (b *bench) play(ctx context.Context, s *seat, last bool) (measured sample, err error) {
	syscall.Sync() // What the last server left unwritten must not slow this one.
	if s.peer.jvm {
		s.server = b.jvms[s.peer]
	}
	if s.server != nil {
		err = s.server.thaw()
	} else if s.server, err = b.start(ctx, s.peer); err != nil {
		return sample{}, err
	}
	s.Product = s.server.product
	if err == nil {
		measured, err = b.warmAndRun(ctx, s)
	}
	if err == nil {
		err = s.discard(ctx, last)
	}
	if err == nil && (s.peer.jvm || s.prepare != nil) {
		if err = s.server.freeze(); err == nil {
			if s.peer.jvm {
				b.jvms[s.peer] = s.server
			}
			return measured, nil
		}
	}
	s.server.remove()
	s.server = nil
	delete(b.jvms, s.peer)
	return measured, err
}

func (b *bench) warmAndRun(ctx context.Context, s *seat) (sample, error) {
	first := len(s.Runs) == 0
	if first && s.prepare != nil {
		if err := s.prepare(ctx, b.newTurn(s.server, b.limit)); err != nil {
			return sample{}, fmt.Errorf("prepare: %w", err)
		}
	}
	if !s.cold {
		var err error
		if first && s.peer.jvm {
			err = b.warmJVM(ctx, s)
		} else {
			err = b.warm(ctx, s, briefWarmUp)
		}
		if err != nil {
			return sample{}, fmt.Errorf("warm up: %w", err)
		}
	}
	syscall.Sync()
	return s.run(ctx, b.newTurn(s.server, b.limit))
}

// discard deletes the server's messages, unless they are a backlog that further rounds read.
func (s *seat) discard(ctx context.Context, last bool) error {
	if s.server.discard == nil || s.prepare != nil && !last {
		return nil
	}
	return s.server.discard(ctx)
}

func (b *bench) newTurn(server *instance, l limit) *turn {
	b.turns++
	return &turn{instance: server, limit: l, topic: fmt.Sprintf("b%04d", b.turns)}
}
