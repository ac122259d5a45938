package cluster_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/cluster/admin"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

func (s *server) awaitLeft(name string, want admin.Left) {
	s.t.Helper()
	eventually(s.t, func(t require.TestingT) { require.Equal(t, &want, s.group(t, name).Left) })
}

func TestADrainedGroupLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	a := startGroup(t, "a")
	require.ErrorContains(t, a.Drain(t.Context(), "a"), "the last group of the cluster that takes sends")
	b := startGroup(t, "b", a)
	atA, atB := a.dial(), b.dial()
	// The consumer has yet to learn of b, and holds its messages there all the same.
	atA.ok(heartbeat("client", "t"))
	atB.ok(send("t", "retried"))
	atB.ok(send("t", "dead"))
	atB.ok(sendDelayed("t", "delayed", time.Now().Add(time.Hour)))
	require.ErrorContains(t, a.Remove(t.Context(), admin.Removal{Group: "b"}), "first run `millrace cluster drain b`")

	require.NoError(t, a.Drain(t.Context(), "b"))
	awaitRoute(t, "t", "a:r1w1 b:r1", a, b)
	atB.refused(send("t", "late"), "group b is draining")
	require.ErrorContains(t, b.Drain(t.Context(), "a"), "the last group")
	for i, r := range atB.records("t", 0) {
		atB.ok(command(wire.ConsumerSendMsgBack, nil, "group", "g", "offset", r.Locator, "delayLevel", []int{17, -1}[i]))
	}
	a.awaitLeft("b", admin.Left{Unconsumed: 2, Holds: []admin.Hold{{Topic: "t", Group: "g", Messages: 2}}})
	require.ErrorContains(t, a.Remove(t.Context(), admin.Removal{Group: "b"}), "2 of topic t for consumer group g")

	atB.ok(onQueue(wire.UpdateConsumerOffset, "t", "commitOffset", 2))
	require.True(t, a.group(t, "b").Drained())
	require.NoError(t, a.Remove(t.Context(), admin.Removal{Group: "b"}))
	require.NoError(t, b.Remove(t.Context(), admin.Removal{Group: "b"}))
	awaitRoute(t, "t", "a:r1w1", a, b)
	b.stop()

	require.Equal(t, []string{"dead"}, atA.bodies(wire.DeadLetterPrefix+"g"))
	require.Empty(t, atA.bodies("t"), "a delayed message came early")
	a.clock.ahead.Store(int64(time.Hour))
	atA = a.dial()
	eventually(t, func(t require.TestingT) {
		require.Equal(t, []string{"delayed"}, atA.bodies("t"))
		require.Equal(t, []string{"retried"}, atA.bodies(wire.RetryPrefix+"g"))
	})
}

func TestADrainCanBeCalledOff(t *testing.T) {
	t.Parallel()
	a := startGroup(t, "a")
	b := startGroup(t, "b", a)
	b.dial().ok(send("t", "x"))
	require.NoError(t, b.Drain(t.Context(), "b"))
	b.awaitLeft("b", admin.Left{Unconsumed: 1, Holds: []admin.Hold{{Topic: "t", Messages: 1}}})
	require.NoError(t, a.Undrain(t.Context(), "b"))
	awaitRoute(t, "t", "a:r1w1 b:r1w1", a, b)
	b.dial().ok(send("t", "x"))

	// It calls itself off if no other group is left to take sends.
	require.NoError(t, b.Drain(t.Context(), "b"))
	a.stop()
	require.NoError(t, b.Remove(t.Context(), admin.Removal{Group: "a", Force: true}))
	b.awaitState("b", admin.Active)
}

// crash restarts servers with only what they had synced. They run on while the disks are
// copied, so one that acts on another's confirmations must come before that one.
func crash(both ...*server) {
	disks := make([]*vfs.MemFS, len(both))
	for i, s := range both {
		disks[i] = s.disk.CrashClone(vfs.CrashCloneCfg{})
	}
	for i, s := range both {
		s.stop()
		s.setDisk(disks[i])
	}
	for _, s := range both {
		s.start()
	}
}

// sendParcels returns the bodies of enough delayed messages for several calls.
func sendParcels(at *server) map[string]bool {
	sent := map[string]bool{}
	at.insist(func(t require.TestingT, c *conn) {
		for len(sent) < 200 {
			body := fmt.Sprintf("%030000d", len(sent))
			_, err := c.call(sendDelayed("t", body, time.Now().Add(time.Hour)))
			require.NoError(t, err)
			sent[body] = true
		}
	})
	return sent
}

func awaitParcels(at *server, missing map[string]bool) {
	at.insist(func(t require.TestingT, c *conn) {
		for _, body := range c.bodies("t") {
			delete(missing, body)
		}
		require.Zero(t, len(missing))
	})
}

func TestParcelsSurvivePowerCuts(t *testing.T) {
	t.Parallel()
	a := startGroup(t, "a")
	b := startGroup(t, "b", a)
	sent := sendParcels(b)
	require.NoError(t, b.Drain(t.Context(), "b"))
	for deadline := time.Now().Add(patience); !b.group(t, "b").Drained(); crash(b, a) {
		for b.metric("millrace_cluster_passed_parcels_total") == 0 && !b.group(t, "b").Drained() {
			require.True(t, time.Now().Before(deadline), "gave up waiting")
		}
	}
	b.stop()
	a.clock.ahead.Store(int64(time.Hour))
	awaitParcels(a, sent)
}

func TestReplicatedGroupsDrainAcrossLeaders(t *testing.T) {
	t.Parallel()
	a := startReplicated(t, "a")
	b := startReplicated(t, "b", a[0])
	sent := sendParcels(b[1])
	awaitRoute(t, "t", "a:r1w1 b:r1w1", append(a, b...)...)
	for _, s := range append(a, b...) {
		eventually(t, func(t require.TestingT) { require.NoError(t, s.Drain(s.t.Context(), "b")) })
		for _, member := range append(a, b...) {
			_ = s.Peers.Peer(member.Address).HandOver(t.Context(), "") // all but the leaders refuse
		}
	}
	a[2].awaitLeft("b", admin.Left{})
	eventually(t, func(t require.TestingT) { require.NoError(t, b[2].Remove(b[2].t.Context(), admin.Removal{Group: "b"})) })
	awaitRoute(t, "t", "a:r1w1", append(a, b...)...)

	for _, members := range [][]*server{a, b} {
		eventually(t, func(t require.TestingT) {
			digests := map[peer.Digest]bool{}
			for _, s := range members {
				digest, err := s.Peers.Peer(s.Address).Digest(s.t.Context())
				require.NoError(t, err)
				digests[digest] = true
			}
			require.Len(t, digests, 1)
		})
	}
	for _, s := range a {
		s.clock.ahead.Store(int64(2 * time.Hour))
	}
	awaitParcels(a[0], sent)
}
