package broker

import (
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/env"
)

func TestABacklogGetsItsShareOfTheCores(t *testing.T) {
	for cores, want := range map[int]float64{1: 1.0 / 12, 2: 1.0 / 3, 5: 1, 16: 1} {
		for _, turn := range []time.Duration{50 * time.Microsecond, time.Millisecond} {
			p, start := pace{cores: cores}, time.Unix(1e9, 0)
			now, worked := start, time.Duration(0)
			for ; worked < time.Second; worked += turn {
				ended := now.Add(turn)
				now = ended.Add(p.charge(now, ended))
			}
			require.InDelta(t, want, worked.Seconds()/now.Sub(start).Seconds(), 0.01, "%d cores, turns of %s", cores, turn)
		}
	}
}

func TestNoGroupPaysForLongForRestsThatAnotherSkipped(t *testing.T) {
	p, now := pace{cores: 1}, time.Unix(1e9, 0)
	for range 60_000 {
		p.charge(now, now.Add(time.Millisecond))
		now = now.Add(2 * time.Millisecond)
	}
	require.Less(t, p.charge(now, now.Add(time.Millisecond)), 100*time.Millisecond)
}

func TestAConsumerWithOnePullAtATimeSitsItsRestOut(t *testing.T) {
	a, key := newActors(&Broker{}), store.Reading{Topic: "t", Group: "g"}
	resting, err := a.admit(key)
	require.NoError(t, err)
	resting.scheduled = true
	a.finish(&job{actor: resting})

	next, err := a.admit(key)
	require.NoError(t, err)
	require.Same(t, resting, next)
	a.finish(&job{actor: next})
	a.requeue(resting)
	require.Empty(t, a.byKey, "an idle actor goes when its rest ends")
}

func TestAReaderRestsOnlyWhileItOutrunsTheSenders(t *testing.T) {
	var r race
	const read = sharedPullBytes
	sent := int64(1 << 30)
	require.True(t, r.ahead(read, sent))
	sent += read / catchUpRatio
	require.True(t, r.ahead(read, sent))
	sent += read
	for range catchUpRatio - 1 {
		require.False(t, r.ahead(read, sent))
	}
	require.True(t, r.ahead(read, sent))
}

func TestAnswersAreShortOnlyWhileAnotherGroupIsThere(t *testing.T) {
	clock := clockwork.NewFakeClock()
	a := newActors(&Broker{shared: &shared{env: env.Env{Clock: clock}}})
	bytesFor := func(group string) int { return a.pullBytes(group, MaxPullBytes) }
	a.pace.noteKeepingUp("live", a.nowMillis())
	require.Equal(t, sharedPullBytes, bytesFor("replay"))
	require.Equal(t, MaxPullBytes, bytesFor("live"))

	clock.Advance(time.Second)
	require.Equal(t, MaxPullBytes, bytesFor("replay"), "it has left")
	a.groupPulls["live"] = 1
	require.Equal(t, sharedPullBytes, bytesFor("replay"), "it waits for more")
	clock.Advance(keepingUpMillis * time.Millisecond)
	require.Equal(t, MaxPullBytes, bytesFor("replay"), "none has come")
}
