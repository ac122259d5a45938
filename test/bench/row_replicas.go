package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"

	"github.com/millrace/millrace/test/internal/process"
	"github.com/millrace/millrace/test/internal/server"
)

// missedBytes is what a follower has to catch up on.
const missedBytes = 500_000_000

var replicasRow = row{
	name: "replicas", title: "Single sends of 1 KiB to three replicas with mutual TLS, all on one core",
	contenders: []contender{
		{peer: millraceGroup, run: sendToGroup},
		{peer: jetStreamGroup, run: fullLoad.over(overJetStream)},
		{peer: jetStreamGroupFsync, run: fullLoad.over(overJetStream), once: true},
	},
	targets: []target{{Figure: serverCPU, Against: jetStream.name, AtMost: 0.5}},
}

var followerRow = row{
	name: "follower", title: "A follower relays single sends of 1 KiB, and catches up on 500 MB of them",
	contenders: []contender{
		{name: "relay", peer: millraceGroupVia("follower"), run: sendToGroup, once: true},
		{name: "by-entries", peer: millraceGroup, run: catchUp(false), once: true, cold: true},
		{name: "by-copy", peer: millraceGroup, run: catchUp(true), once: true, cold: true},
	},
}

func sendToGroup(ctx context.Context, t *turn) (sample, error) {
	s, err := fullLoad.over(overRemoting)(ctx, t)
	for _, member := range t.group {
		if err == nil {
			err = t.awaitCopy(ctx, member)
		}
	}
	return s, err
}

// send gives a topic a volume of the full load, however long that takes.
func (t *turn) send(ctx context.Context, topic string, volumeBytes int64) (sample, error) {
	return fullLoad.over(overRemoting)(ctx, &turn{instance: t.instance, topic: topic, limit: limit{duration: patience, volumeBytes: volumeBytes}})
}

// catchUp times a follower from its start until it holds all that was sent while it was down.
func catchUp(byCopy bool) func(context.Context, *turn) (sample, error) {
	return func(ctx context.Context, t *turn) (sample, error) {
		follower := t.group[slices.IndexFunc(t.group, func(s *server.Server) bool { return s != t.millrace })]
		follower.Kill()
		t.servers = slices.DeleteFunc(t.servers, func(p *process.Process) bool { return p == follower.Process })
		if byCopy {
			if err := t.trimLog(ctx); err != nil {
				return sample{}, err
			}
		}
		if _, err := t.send(ctx, t.topic, t.scaled(missedBytes)); err != nil {
			return sample{}, err
		}
		s, err := t.timed(func() (int64, error) {
			if err := t.launch(follower); err != nil {
				return 0, err
			}
			if err := t.awaitCopy(ctx, follower); err != nil {
				return 0, err
			}
			return messagesOn(follower)
		})
		if err != nil {
			return sample{}, err
		}
		log, err := os.ReadFile(follower.LogPath)
		if copied := bytes.Contains(log, []byte("Copying a peer's state")); err == nil && copied != byCopy {
			err = fmt.Errorf("the follower caught up the other way:\n%s", follower.Tail())
		}
		return s, err
	}
}

// trimLog makes the leader delete its first segment, by deleting the topic that fills it.
func (t *turn) trimLog(ctx context.Context) error {
	const topic, segmentBytes = "dropped", 64 << 20
	if _, err := t.send(ctx, topic, segmentBytes); err != nil {
		return err
	}
	segments, err := t.writtenSegments()
	if err != nil {
		return err
	}
	if err := process.Run(exec.Command(t.millrace.Binary, "--server", t.host, "topics", "delete", topic, "--yes")); err != nil {
		return err
	}
	return t.await(ctx, func() error {
		if _, err := os.Stat(segments[0]); !errors.Is(err, os.ErrNotExist) {
			return fmt.Errorf("%s is still there", segments[0])
		}
		return nil
	})
}
