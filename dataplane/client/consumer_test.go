package client_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/client"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

func TestAConsumerKilledWhileHoldingMessagesLosesNone(t *testing.T) {
	r := newRig(t)
	want := numbers(500)
	r.sendAll(want)
	var network cable
	held, handled := newInbox(), newInbox()
	r.consume(network.lay(r.config), client.ConsumerOptions{Concurrency: 50, Lease: time.Second, StopTimeout: 1}, held.hold)
	take(t, held, 50)
	network.sever(true)

	stop := r.consume(r.config, client.ConsumerOptions{Lease: time.Hour}, handled.handle)
	requireSame(t, want, r.bodies(take(t, handled, len(want))))
	require.NoError(t, stop())
	require.Empty(t, handled)
}

func TestTwoHundredConsumersShareOneQueue(t *testing.T) {
	r := newRig(t)
	r.call(&remoting.Command{Code: wire.SendMessageV2, Body: []byte("makes the topic"), Fields: remoting.Fields{
		remoting.String("b", "t"), remoting.String("c", wire.AutoCreateTopic), remoting.Int("d", 1),
		remoting.Int("e", 0), remoting.Int("f", 0), remoting.Int("g", 0), remoting.Int("h", 0),
	}})
	want := numbers(2000)
	r.sendAll(want)

	// Nobody finishes a message until everybody has one.
	const members = 200
	var idle sync.WaitGroup
	idle.Add(members)
	handled := newInbox()
	for range members {
		busy := sync.OnceFunc(idle.Done)
		r.consume(r.config, client.ConsumerOptions{Concurrency: 1}, func(ctx context.Context, d *client.Delivery) error {
			busy()
			idle.Wait()
			return handled.handle(ctx, d)
		})
	}
	all := take(t, handled, len(want)+1)
	requireSame(t, append(want, "makes the topic"), r.bodies(all))
	for _, d := range all {
		require.Zero(t, d.Queue.ID)
	}
}

func TestConcurrencyIsALimitAndTheFilterApplies(t *testing.T) {
	r := newRig(t)
	const limit = 3
	var running, most atomic.Int32
	var mu sync.Mutex
	handled := newInbox()
	r.consume(r.config, client.ConsumerOptions{Concurrency: limit, Filter: client.SQL("n >= 100")}, func(ctx context.Context, d *client.Delivery) error {
		defer running.Add(-1)
		mu.Lock()
		most.Store(max(most.Load(), running.Add(1)))
		mu.Unlock()
		time.Sleep(time.Millisecond)
		return handled.handle(ctx, d)
	})
	for _, n := range numbers(300) {
		require.NoError(t, r.producer.SendAsync(t.Context(), client.Message{Topic: "t", Body: []byte(n), Properties: map[string]string{"n": n}}, nil))
	}
	requireSame(t, numbers(300)[100:], r.bodies(take(t, handled, 200)))
	require.EqualValues(t, limit, most.Load())
}

func TestASlowHandlerKeepsItsLeaseButNotWhatWaitsBehindIt(t *testing.T) {
	r := newRig(t)
	want := numbers(1000)
	r.sendAll(want)
	const lease = 3 * time.Second
	handled, stuck, release := newInbox(), newInbox(), make(chan struct{})
	count := 0
	stop := r.consume(r.config, client.ConsumerOptions{Concurrency: 1, Lease: lease}, func(ctx context.Context, d *client.Delivery) error {
		if count++; count == 100 { // by when it fetches ahead
			stuck <- *d
			<-release
			return nil
		}
		return handled.handle(ctx, d)
	})
	all := take(t, stuck, 1)
	expired := time.After(lease * 3 / 2)
	r.consume(r.config, client.ConsumerOptions{}, handled.handle)
	all = append(all, take(t, handled, len(want)-1)...)
	<-expired
	close(release)
	require.NoError(t, stop())
	requireSame(t, want, r.bodies(all))
	require.Empty(t, handled)
}

func TestALostLeaseEndsTheHandlersContext(t *testing.T) {
	r := newRig(t)
	r.send("a")
	var network cable
	held, causes := newInbox(), make(chan error, 2)
	r.consume(network.lay(r.config), client.ConsumerOptions{Lease: time.Second, Concurrency: 1}, func(ctx context.Context, d *client.Delivery) error {
		causes <- held.hold(ctx, d)
		return nil
	})
	take(t, held, 1)
	network.sever(true)
	rival := newInbox()
	r.consume(r.config, client.ConsumerOptions{StopTimeout: 1}, rival.hold)
	require.Equal(t, 1, take(t, rival, 1)[0].Failures)
	network.sever(false)
	require.ErrorIs(t, take(t, causes, 1)[0], client.ErrLeaseLost)
}

func TestStopsStrandNothingAndRepeatNothing(t *testing.T) {
	r := newRig(t)
	want, handled := numbers(10_000), newInbox()
	opts := client.ConsumerOptions{Lease: time.Hour, Concurrency: 4}
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() {
		for i := 0; i < len(want); i += 100 {
			r.sendAll(want[i : i+100])
		}
	})
	var all []client.Delivery
	for len(all) < len(want) {
		stop := r.consume(r.config, opts, handled.handle)
		all = append(all, take(t, handled, min(200, len(want)-len(all)))...)
		require.NoError(t, stop())
		all = append(all, take(t, handled, len(handled))...)
	}
	requireSame(t, want, r.bodies(all))
	for _, d := range all {
		require.Zero(t, d.Failures)
	}
}

func TestAStopInterruptsHandlersThatAreOverdue(t *testing.T) {
	r := newRig(t)
	r.send("a")
	in := newInbox()
	stop := r.consume(r.config, client.ConsumerOptions{Lease: time.Hour, StopTimeout: 10 * time.Millisecond}, in.hold)
	take(t, in, 1)
	require.NoError(t, stop())
	r.consume(r.config, client.ConsumerOptions{}, in.handle)
	require.Zero(t, take(t, in, 1)[0].Failures)
}

func TestAStopReportsAcksThatWereLost(t *testing.T) {
	r := newRig(t)
	r.send("a")
	var network cable
	handled := newInbox()
	stop := r.consume(network.lay(r.config), client.ConsumerOptions{}, func(ctx context.Context, d *client.Delivery) error {
		network.sever(true)
		return handled.handle(ctx, d)
	})
	take(t, handled, 1)
	require.ErrorContains(t, stop(), "1 handled messages may be delivered again")
}

func TestFailuresBackOffDieAndAreSentAgain(t *testing.T) {
	r := newRig(t)
	const step = 50 * time.Millisecond
	var healed atomic.Bool
	handled, attempts, notices := map[string]inbox{"t": newInbox(), "other": newInbox()}, make(chan time.Time, 10), make(chan error, 10)
	for topic, in := range handled {
		opts := client.ConsumerOptions{
			Topic: topic, MaxAttempts: 3, Notice: func(err error) { notices <- err },
			Backoff: func(failures int) time.Duration { return time.Duration(failures) * step },
		}
		r.consume(r.config, opts, func(ctx context.Context, d *client.Delivery) error {
			switch {
			case healed.Load():
				return in.handle(ctx, d)
			case topic == "other":
				panic("a bug")
			}
			attempts <- time.Now()
			return errors.New("not now")
		})
		// As if it were passed on with all the properties of another topic's dead letter.
		copied := map[string]string{"RETRY_TOPIC": "upstream"}
		_, err := r.producer.Send(t.Context(), client.Message{Topic: topic, Tag: "tag", Body: []byte("for " + topic), Properties: copied})
		require.NoError(t, err)
	}
	times := take(t, attempts, 3)
	require.GreaterOrEqual(t, times[2].Sub(times[1]), 2*step-time.Millisecond)
	require.ErrorContains(t, take(t, notices, 3)[2], "a bug")

	letters := client.NewDeadLetters(r.config, client.DeadLetterOptions{Group: "g"})
	defer letters.Close()
	list := func() (places []client.Place) {
		for d, err := range letters.All(t.Context()) {
			require.NoError(t, err)
			require.Equal(t, []string{"for " + d.Topic}, r.bodies([]client.Delivery{*d}))
			require.Equal(t, 3, d.Failures)
			places = append(places, d.Place())
		}
		return places
	}
	require.Eventually(t, func() bool { return len(list()) == 2 }, patience, 10*time.Millisecond)
	require.Empty(t, attempts)

	healed.Store(true)
	places := list()
	for _, want := range []int{2, 0} {
		moved, err := letters.Resend(t.Context(), places...)
		require.NoError(t, err)
		require.Equal(t, want, moved)
	}
	require.Empty(t, list())
	for topic, in := range handled {
		d := take(t, in, 1)
		require.Equal(t, []string{"for " + topic}, r.bodies(d))
		require.Equal(t, topic+" tag", d[0].Topic+" "+d[0].Tag())
		require.Zero(t, d[0].Failures)
	}
}

func TestBadOptionsAreRefusedAtOnce(t *testing.T) {
	r := newRig(t)
	for want, opts := range map[string]client.ConsumerOptions{
		"needs a Topic and a Group": {Topic: "t"},
		"the least is 1s":           {Topic: "t", Group: "g", Lease: time.Millisecond},
		"negative":                  {Topic: "t", Group: "g", Concurrency: -1},
		"two words":                 {Topic: "t", Group: "two words"},
		"result 23":                 {Topic: "t", Group: "g", Filter: client.SQL("n >")},
	} {
		_, err := client.NewConsumer(t.Context(), r.config, opts)
		require.ErrorContains(t, err, want)
	}
}

func TestANewGroupBeginsAtTheEndAndCloseEndsRun(t *testing.T) {
	r := newRig(t)
	r.send("a", "b", "c", "d")
	consumer, err := client.NewConsumer(t.Context(), r.config, client.ConsumerOptions{Topic: "t", Group: "g"})
	require.NoError(t, err)
	r.send("e", "f", "g", "h")
	handled, ended := newInbox(), make(chan error, 1)
	go func() { ended <- consumer.Run(t.Context(), handled.handle) }()
	requireSame(t, []string{"e", "f", "g", "h"}, r.bodies(take(t, handled, 4)))
	consumer.Close()
	require.NoError(t, <-ended)
	require.Empty(t, handled)
	require.ErrorIs(t, consumer.Run(t.Context(), handled.handle), client.ErrClosed)
}

func TestAConsumerWaitsWhileItsGroupIsPaused(t *testing.T) {
	r := newRig(t)
	r.send("a")
	r.call(&remoting.Command{Code: wire.UpdateAndCreateSubscriptionGroup, Body: []byte(`{"groupName":"g","consumeEnable":false}`)})
	handled, notices := newInbox(), make(chan error, 10)
	r.consume(r.config, client.ConsumerOptions{Notice: func(err error) { notices <- err }}, handled.handle)
	require.ErrorContains(t, take(t, notices, 1)[0], "group g is paused")
	r.call(&remoting.Command{Code: wire.UpdateAndCreateSubscriptionGroup, Body: []byte(`{"groupName":"g","consumeEnable":true}`)})
	require.Equal(t, []string{"a"}, r.bodies(take(t, handled, 1)))
}
