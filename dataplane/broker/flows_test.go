package broker_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
)

var groupEdge = broker.Edge{Topic: "t", Client: "g"}

func sendBy(producer, topic string, messages int) *store.Send {
	send := sendOf(topic, slices.Repeat([]string{"m"}, messages)...)
	send.Producer = []byte(producer)
	return send
}

func TestSendsAreCountedByTopicAndProducer(t *testing.T) {
	h := newHarness(t)
	h.send(sendBy("unmetered", "t", 1))
	h.MeterFlows(true)
	noQueue, empty := sendBy("shop", "t", 2), sendBy("shop", "t", 1)
	noQueue.Queue, empty.Messages[0].Body = 99, nil
	for _, send := range []*store.Send{sendBy("shop", "t", 3), noQueue, sendBy("bank", "t", 1), sendBy("shop", "t", 1)} {
		require.NoError(t, h.Send(send, nil, 0))
	}
	require.Error(t, h.Send(empty, nil, 0))
	h.send(sendBy("shop", "u", 1))
	require.NoError(t, h.retry(broker.Retry{Message: store.Message{Body: []byte("m")}, Topic: "retries", MaxFailures: 1}))

	got := map[broker.Edge][2]int64{}
	for edge, s := range h.TakeFlows().Sending {
		got[edge] = [2]int64{s.Sent, s.Refused}
	}
	require.Equal(t, map[broker.Edge][2]int64{
		{Topic: "t", Client: "shop"}: {7, 3}, {Topic: "t", Client: "bank"}: {1, 0}, {Topic: "u", Client: "shop"}: {1, 0},
	}, got)
	require.Empty(t, h.TakeFlows().Sending)
}

func TestEdgesPastTheLimitKeepTheTotal(t *testing.T) {
	h := newHarness(t)
	h.MeterFlows(true)
	for i := range broker.MaxEdges + 4 {
		require.NoError(t, h.Send(sendBy(fmt.Sprint(i), "t", 1), nil, 0))
	}
	h.send(sendBy("last", "t", 1))
	sending := h.TakeFlows().Sending
	require.Len(t, sending, broker.MaxEdges+1)
	require.EqualValues(t, 5, sending[broker.OtherEdges].Sent)
}

func TestACommitAcksWhatWasDelivered(t *testing.T) {
	h := newHarness(t)
	h.MeterFlows(true)
	h.send(sendBy("shop", "t", 5))
	h.clock.Advance(time.Second)
	h.send(sendBy("shop", "t", 2))
	pull := pullOf("t", 4) // the group starts here, and skips the rest
	pull.Group = "g"
	h.pull(pull)
	h.CountMessages(broker.Flow{Kind: broker.Returned, Topic: "t", Group: "g"}, store.Stored{})
	require.Equal(t, &broker.Consuming{Delivered: 3, Returned: 1}, h.TakeFlows().Consuming[groupEdge])

	h.clock.Advance(200 * time.Millisecond)
	h.commit("g", "t", 7)
	h.commit("g", "t", 7)
	require.Equal(t, &broker.Consuming{Acked: 3, Timing: broker.Timing{TotalMillis: 1600, ByMillis: map[int64]int64{1200: 1, 200: 2}}}, h.TakeFlows().Consuming[groupEdge])
}

func TestAcksOfLeasesAreTimedFromTheSend(t *testing.T) {
	h := newHarness(t)
	h.MeterFlows(true)
	h.send(sendBy("shop", "t", 3))
	places := h.lease(wantOf("", 0, 3)).places
	for _, acked := range [][]store.Place{{places[2], places[0]}, places} {
		h.clock.Advance(100 * time.Millisecond)
		h.settle(func(c broker.Confirmer) error {
			return h.Ack(store.Acks{{Topic: "t", Group: "g", Places: acked}}, c, 0)
		})
	}
	require.Equal(t, &broker.Consuming{Delivered: 3, Acked: 3, Timing: broker.Timing{TotalMillis: 400, ByMillis: map[int64]int64{100: 2, 200: 1}}}, h.TakeFlows().Consuming[groupEdge])
}

func TestManyAcksAreTimedByAFairSample(t *testing.T) {
	h := newHarness(t)
	h.MeterFlows(true)
	for range 50 {
		h.send(sendBy("shop", "t", 64))
		h.clock.Advance(10 * time.Millisecond)
	}
	h.CountMessages(broker.Flow{Kind: broker.Delivered, Topic: "t", Group: "g"}, make([]store.Stored, 3200)...)
	for offset := range store.Offset(100) {
		h.commit("g", "t", 32*(offset+1))
	}
	c := h.TakeFlows().Consuming[groupEdge]
	var timed int64
	for _, messages := range c.ByMillis {
		timed += messages
	}
	require.Equal(t, []int64{3200, 3200}, []int64{c.Acked, timed})
	require.InEpsilon(t, 255, c.TotalMillis/3200, 0.05)
}
