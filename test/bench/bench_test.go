package main

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/process"
)

func TestContendersTakeTurns(t *testing.T) {
	var events []string
	var started []*process.Process
	idle := func(name string, jvm bool) *peer {
		return &peer{name: name, jvm: jvm, start: func(_ context.Context, in *instance) error {
			p, err := process.Start(exec.Command("sleep", "600"), filepath.Join(in.dir, "log"))
			require.NoError(t, err)
			events, started, in.servers = append(events, "start "+name), append(started, p), append(in.servers, p)
			return nil
		}}
	}
	plays := func(p *peer, err error) contender {
		return contender{peer: p, cold: true, run: func(context.Context, *turn) (sample, error) {
			events = append(events, p.name)
			return sample{}, err
		}}
	}
	jvm := idle("jvm", true)
	single := plays(idle("single", false), nil)
	single.once = true
	b := &bench{options: options{rounds: 2}, scratch: t.TempDir(), jvms: map[*peer]*instance{}}

	entries := b.compare(t.Context(), row{contenders: []contender{
		plays(idle("native", false), nil), plays(idle("broken", true), errors.New("no room")), plays(jvm, nil), single,
	}})
	b.compare(t.Context(), row{contenders: []contender{plays(jvm, nil)}})
	b.keepJVMsFor(nil)

	require.Equal(t, []string{
		"start native", "native", "start broken", "broken", "start jvm", "jvm", "start single", "single",
		"start native", "native", "jvm",
		"jvm", "jvm",
	}, events)
	require.Len(t, entries[0].Runs, 2)
	require.Equal(t, "round 1: no room", entries[1].Error)
	for _, p := range started {
		require.False(t, p.Running())
	}
}
