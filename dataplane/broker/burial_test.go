package broker_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
)

func TestALeaseThatRunsOutDuringABurialAddsNoSecondDeadLetter(t *testing.T) {
	h := newHarness(t)
	const count = 50
	h.send(sendOf("t", slices.Repeat([]string{"x"}, count)...))
	want := wantOf("", 0, count)
	want.HoldMillis = 1
	bury := func(m *store.Leased) (broker.Retry, bool) {
		return broker.Retry{Message: m.Message, DeadTopic: "dead"}, true
	}
	require.Len(t, h.lease(want).bodies, count)
	// With no hold at all, each of these is granted the messages while the one before is burying them.
	want.HoldMillis = 0
	h.clock.Advance(2 * time.Millisecond)
	answers := make(chan delivery, 8)
	for range cap(answers) {
		require.NoError(t, h.Lease(broker.Lease{Want: want, Wait: time.Minute, Bury: bury, Receiver: leaseReceiver{answers: answers}}))
	}
	require.Empty(t, receive(t, answers).bodies)
	h.Settle()
	h.SettleWrites()
	require.EqualValues(t, count, h.bounds("dead").Next)
}
