package cluster_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/client"
)

func TestTheGoConsumerAndItsDeadLettersSpanGroups(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	a := startGroup(t, "a")
	b := startGroup(t, "b", a)
	cfg := client.Config{Server: a.config.Listen + ":9876", RetryFor: time.Second}
	consumer, err := client.NewConsumer(ctx, cfg, client.ConsumerOptions{Topic: "t", Group: "g", MaxAttempts: 1, Concurrency: 1})
	require.NoError(t, err)
	defer consumer.Close()
	var healed atomic.Bool
	handled := make(chan string, 2)
	go func() {
		defer close(handled)
		_ = consumer.Run(ctx, func(_ context.Context, d *client.Delivery) error {
			if !healed.Load() {
				return errors.New("not now")
			}
			handled <- d.Queue.Broker
			return nil
		})
	}()
	a.dial().ok(send("t", "x"))
	b.dial().ok(send("t", "x"))

	letters := client.NewDeadLetters(cfg, client.DeadLetterOptions{Group: "g"})
	defer letters.Close()
	list := func() (places []client.Place, failure error) {
		for d, err := range letters.All(ctx) {
			if failure = errors.Join(failure, err); err == nil {
				places = append(places, d.Place())
			}
		}
		return places, failure
	}
	require.Eventually(t, func() bool { places, _ := list(); return len(places) == 2 }, patience, 10*time.Millisecond)
	healed.Store(true)

	a.stop()
	places, err := list()
	require.ErrorContains(t, err, "broker group a")
	moved, err := letters.Resend(ctx, places...)
	require.NoError(t, err)
	require.Equal(t, 1, moved)
	require.Equal(t, "b", <-handled)

	a.start()
	require.Eventually(t, func() bool { places, err = list(); return err == nil }, patience, 10*time.Millisecond)
	_, err = letters.Resend(ctx, places...)
	require.NoError(t, err)
	require.Equal(t, "a", <-handled)
}

func TestTheGoProducerPassesOverAGroupThatIsSilent(t *testing.T) {
	t.Parallel()
	a := startGroup(t, "a")
	b := startGroup(t, "b", a)
	a.dial().ok(send("t", "x"))
	awaitRoute(t, "t", "a:r1w1 b:r1w1", a)
	thawed := make(chan struct{})
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		if strings.HasPrefix(address, b.config.Listen+":") {
			<-thawed
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	producer := client.NewProducer(client.Config{Server: a.config.Listen + ":9876", Dial: dial}, client.ProducerOptions{})
	require.Eventually(t, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		for range 4 {
			if _, err := producer.Send(ctx, client.Message{Topic: "t", Body: []byte("x")}); err != nil {
				return false
			}
		}
		return true
	}, patience, 10*time.Millisecond)
	close(thawed)
	require.NoError(t, producer.Close())
}
