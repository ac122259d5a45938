package qmq_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/client"
)

func TestTheGoClientSendsDeadLettersAgain(t *testing.T) {
	s := newServer(t)
	s.dial().send(message("%DEAD_RETRY%a.b%g.1", "m", "k=v", "qmq_times=4", "qmq_consumerGroupName=g.1"))
	letters := client.NewDeadLetters(client.Config{Server: loopback(s.node.Addresses().NameServer)}, client.DeadLetterOptions{Group: "g.1", Subject: "a.b"})
	defer letters.Close()
	moved := 0
	for d, err := range letters.All(t.Context()) {
		require.NoError(t, err)
		require.Equal(t, "a.b m", d.Topic+" "+d.ID())
		moved, err = letters.Resend(t.Context(), d.Place())
		require.NoError(t, err)
	}
	require.Equal(t, 1, moved)
	_, changes := s.http("GET", "/api/v1/changes")
	require.Contains(t, changes, `"action":"resend dead letters","group":"g|1"`)
	again := s.consumer("%RETRY%a.b%g.1", "g.1", "c").next(100 * time.Millisecond)[0]
	require.Equal(t, "v", pairsOf(again)["k"])
	require.NotEqual(t, "4", pairsOf(again)["qmq_times"])
}

func TestTheGoClientKnowsSubjectsByTheirNames(t *testing.T) {
	s := newServer(t)
	ctx, stop := context.WithTimeout(t.Context(), patience)
	defer stop()
	cfg := client.Config{Server: loopback(s.node.Addresses().NameServer)}
	java := s.consumer("a.b", "g", "c")
	consumer, err := client.NewConsumer(ctx, cfg, client.ConsumerOptions{Topic: "a.b", Group: "h.1"})
	require.NoError(t, err)
	defer consumer.Close()
	producer := client.NewProducer(cfg, client.ProducerOptions{})
	defer producer.Close()
	receipt, err := producer.Send(ctx, client.Message{Topic: "a.b", Body: []byte("x")})
	require.NoError(t, err)
	require.Equal(t, []string{receipt.ID}, ids(java.next(100*time.Millisecond)))

	var topic string
	require.NoError(t, consumer.Run(ctx, func(_ context.Context, d *client.Delivery) error {
		topic = d.Topic
		stop()
		return nil
	}))
	require.Equal(t, "a.b", topic)
}
