package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/remoting"
	"github.com/millrace/millrace/test/internal/rmq"
	"github.com/millrace/millrace/test/internal/server"
)

func TestOffsetsSurviveConsumerRestart(t *testing.T) {
	t.Parallel()
	each(t, allCodecs, func(t *testing.T, c rmq.Client) {
		resumesWhereItLeft(newWorld(t), c, rmq.ConsumerOptions{}, func() {})
	})
}

func TestOffsetsSurviveServerRestart(t *testing.T) {
	t.Parallel()
	acrossRestarts(t, func(w *world, c rmq.Client, restart func()) {
		resumesWhereItLeft(w, c, rmq.ConsumerOptions{}, restart)
	})
}

// resumesWhereItLeft checks that a group's next consumer gets what was sent since
// the last one, and nothing older, whatever happens meanwhile.
func resumesWhereItLeft(w *world, c rmq.Client, options rmq.ConsumerOptions, meanwhile func()) {
	s := w.sender(c)
	consumed := s.sendEach(w.messages(40)...)
	first := w.subscribe(c, options)
	first.await(consumed...)
	w.awaitCommits(w.group)
	first.close()

	meanwhile()
	require.NoError(w.t, w.committed(w.dial(server.BrokerPort), w.group))

	// A sender that was connected could lose its first send with its old connection.
	waiting := w.sender(c).sendEach(w.messages(40)...)
	second := w.subscribe(c, options)
	second.await(waiting...)
	w.awaitCommits(w.group)
	second.lacks(consumed...)
}

// RocketMQ starts a new group at the beginning of a young queue, whatever it asks
// for. Applications rely on that to get the messages that created their topic.
func TestStartOnYoungTopic(t *testing.T) {
	t.Parallel()
	each(t, allClients, func(t *testing.T, c rmq.Client) {
		w := newWorld(t)
		s := w.sender(c)
		before := s.sendEach(w.messages(20)...)
		for _, from := range []rmq.Start{rmq.FromFirst, rmq.FromLast} {
			in := w.subscribe(c, rmq.ConsumerOptions{Group: w.group + string(from), From: from})
			in.await(slices.Concat(before, s.sendEach(w.messages(20)...))...)
		}
	})
}

// A topic is old once its first messages are gone, which a small disk budget hastens.
func TestStartOnOldTopic(t *testing.T) {
	t.Parallel()
	config := filepath.Join(t.TempDir(), "millrace.yaml")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, "broker: {maxDisk: %d}", volumeBytes), 0o600))
	w := newMillraceWorld(t, t.TempDir(), "--config", config)
	s := w.sender(rmq.Go{})
	s.sendEach(w.messages(queues)...)
	regular := w.subscribe(rmq.Go{}, rmq.ConsumerOptions{})
	regular.await(s.sendVolume()...)
	conn := w.dial(server.BrokerPort)
	for queue := range queues {
		_, err := conn.Pull(w.topic, queue, 0, "*", 0)
		requireResult(t, remoting.PullOffsetMoved, err)
	}
	before := s.sendEach(w.messages(20)...)

	starters := map[string]*inbox{}
	for _, c := range allClients {
		group := w.group + "-" + c.name
		starters[group] = w.subscribe(c.open(t), rmq.ConsumerOptions{Group: group, From: rmq.FromLast})
	}
	after := s.sendEach(w.messages(20)...)
	for group, in := range starters {
		in.await(after...)
		w.awaitCommits(group)
		in.lacks(before...)
	}
	w.subscribe(rmq.Go{}, rmq.ConsumerOptions{Group: w.group + "-first"}).await(slices.Concat(before, after)...)
}

// Apache RocketMQ fails this: on a young queue it ignores the time.
func TestStartAtTimestamp(t *testing.T) {
	t.Parallel()
	each(t, allClients, func(t *testing.T, c rmq.Client) {
		w := newMillraceWorld(t, t.TempDir())
		s := w.sender(c)
		before := s.sendEach(w.messages(20)...)
		at := time.Now().Truncate(time.Second).Add(2 * time.Second)
		time.Sleep(time.Until(at))
		after := s.sendEach(w.messages(20)...)

		in := w.subscribe(c, rmq.ConsumerOptions{From: rmq.FromTimestamp, Timestamp: at})
		in.await(after...)
		w.awaitCommits(w.group)
		in.lacks(before...)
	})
}
