package interop

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/rmq"
	"github.com/millrace/millrace/test/interop/qmq"
)

func TestQMQ(t *testing.T) {
	t.Parallel()
	shared := newMillraceWorld(t, t.TempDir())
	jvm := startQMQ(t, shared.host)
	scenarios := map[string]func(*qmqWorld){
		"sends": qmqSends, "tags": qmqTags, "broadcast": qmqBroadcast, "delay": qmqDelay, "retries": qmqRetries, "commands": qmqCommands,
	}
	for _, c := range []client{goClient, java5} {
		scenarios["from-"+c.name] = func(w *qmqWorld) { rocketMQToQMQ(w, c.open(w.t)) }
		scenarios["to-"+c.name] = func(w *qmqWorld) { qmqToRocketMQ(w, c.open(w.t)) }
	}
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(newQMQWorld(t, shared.host, jvm))
		})
	}
}

func qmqSends(w *qmqWorld) {
	listener, puller := w.listen(qmq.Consumer{Name: "listener"}), w.listen(qmq.Consumer{Name: "puller", Manual: true})
	// A listener stops pulling at 100 messages whose acks are not confirmed.
	messages := []qmq.Message{w.content("long", "text", strings.Repeat("北京", 100_000))}
	for i := range 300 {
		m := w.content(fmt.Sprint(i), "number", fmt.Sprint(i))
		m.Sync = i%10 == 0
		messages = append(messages, m)
	}
	w.send(messages...)
	w.receives(listener, messages...)
	w.receives(puller, messages...)

	refused := w.content("refused")
	refused.Subject = "has space"
	require.NoError(w.t, w.jvm.Send(refused))
	require.False(w.t, w.confirmed(refused))
}

func qmqTags(w *qmqWorld) {
	tags := []string{"eu", "vip"}
	either, both := w.listen(qmq.Consumer{Name: "either", Mode: "OR", Tags: tags}), w.listen(qmq.Consumer{Name: "both", Mode: "AND", Tags: tags})
	plain, other, vip, all := w.content("plain"), w.content("other"), w.content("vip"), w.content("all")
	other.Tags, vip.Tags, all.Tags = []string{"us"}, []string{"vip"}, []string{"vip", "new", "eu"}
	w.send(plain, other, vip)
	w.send(all)
	w.receives(either, vip, all)
	w.receives(both, all)
	require.Empty(w.t, w.jvm.Events(both, vip.ID))
	require.Empty(w.t, w.jvm.Events(either, plain.ID))
	require.Empty(w.t, w.jvm.Events(either, other.ID))
}

func qmqBroadcast(w *qmqWorld) {
	one, two := w.listen(qmq.Consumer{Name: "one", Group: w.group, Broadcast: true}), w.listen(qmq.Consumer{Name: "two", Group: w.group, Broadcast: true})
	a, b, flaky := w.content("a"), w.content("b"), w.content("flaky", "failures", "1", "retryMillis", "400")
	w.send(a, b, flaky)
	for _, consumer := range []string{one, two} {
		w.receives(consumer, a, b)
		w.await(consumer, flaky.ID, 2)
	}
}

func qmqDelay(w *qmqWorld) {
	listener := w.listen(qmq.Consumer{Name: "listener"})
	m, began := w.content("later"), time.Now()
	m.DelayMillis = 4000
	w.send(m)
	w.receives(listener, m)
	require.GreaterOrEqual(w.t, w.jvm.Events(listener, m.ID)[0].AtMillis, began.UnixMilli()+m.DelayMillis)
}

func qmqRetries(w *qmqWorld) {
	listener, puller := w.listen(qmq.Consumer{Name: "listener"}), w.listen(qmq.Consumer{Name: "puller", Manual: true})
	poison, timed := w.content("poison", "failures", "2"), w.content("timed", "failures", "1", "retryMillis", "3000")
	poison.MaxRetries, poison.Tags = 2, []string{"vip"}
	w.send(poison, timed)
	for id, least := range map[string]int64{poison.ID: 5000, timed.ID: 2500} { // within 500 ms of its time, the client asks for none
		for _, consumer := range []string{listener, puller} {
			events := w.await(consumer, id, 2)
			require.Len(w.t, events, 2)
			require.GreaterOrEqual(w.t, events[1].AtMillis-events[0].AtMillis, least)
		}
	}
	undertaker := w.start(qmq.Consumer{Name: "undertaker", Subject: "%DEAD_RETRY%" + w.subject + "%" + listener})
	require.Equal(w.t, poison.Tags, w.await(undertaker, poison.ID, 3)[0].Tags)
	require.Len(w.t, w.jvm.Events(listener, poison.ID), 2)

	w.run("dead-letters", "resend", listener, "--subject", w.subject, "--all")
	w.eventually(func() error {
		if len(w.jvm.Events(listener, poison.ID)) < 3 {
			return fmt.Errorf("%s has not come again", poison.ID)
		}
		return nil
	})
	require.Equal(w.t, 1, w.jvm.Events(listener, poison.ID)[2].Times)
}

func qmqCommands(w *qmqWorld) {
	m := w.content("m", "orderId", "42", "city", "北京")
	w.send(m)
	require.Equal(w.t, `{"city":"北京","orderId":"42"}`+"\n", w.run("tail", w.subject, "--from-beginning", "--count", "1"))

	listener := w.listen(qmq.Consumer{Name: "listener"})
	w.run("send", w.subject, "by hand")
	w.eventually(func() error {
		if !w.jvm.Delivered(listener, "body", "by hand") {
			return fmt.Errorf("%s has not had the body", listener)
		}
		return nil
	})
}

func randomBytes(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // it never fails
	return b
}

func rocketMQToQMQ(w *qmqWorld, c rmq.Client) {
	listener := w.listen(qmq.Consumer{Name: "listener", Mode: "OR", Tags: []string{"vip"}})
	producer, err := c.Producer(rmq.ProducerOptions{NameServer: w.nameServer()})
	require.NoError(w.t, err)
	defer producer.Close()
	// Both clients compress all but the first two. Each fails once, so that its copy makes the way back too.
	for _, body := range [][]byte{[]byte("北京"), {0, 255, 1}, []byte(strings.Repeat("北京", 300_000)), randomBytes(3500 << 10)} {
		properties := map[string]string{"order": "17", "failures": "1", "retryMillis": "400"}
		receipt, err := producer.Send(rmq.Sync, rmq.Message{Topic: w.topic, Tag: "vip", Keys: []string{"k"}, Properties: properties, Body: body})
		require.NoError(w.t, err)
		for _, got := range w.await(listener, receipt.ID, 2) {
			binary, err := base64.StdEncoding.DecodeString(got.Pairs["bodyBase64"])
			require.NoError(w.t, err)
			require.True(w.t, got.Pairs["body"]+string(binary) == string(body), "the body of %d bytes", len(body))
			require.Equal(w.t, []string{"vip"}, got.Tags)
			require.Equal(w.t, "17", got.Pairs["order"])
			require.Equal(w.t, "k", strings.TrimSpace(got.Pairs["KEYS"]))
		}
	}
}

func qmqToRocketMQ(w *qmqWorld, c rmq.Client) {
	binary := randomBytes(100_000)
	text, raw := w.content("text", "body", "北京", "order", "17"), w.content("binary", "bodyBase64", base64.StdEncoding.EncodeToString(binary))
	awkward := w.content("awkward", "long", strings.Repeat("京", 50_000), "separators", "\x01\x02", "order", "17")
	text.Tags, raw.Tags, awkward.Tags = []string{"a", "vip", "z"}, []string{"vip"}, []string{"vip"}
	w.send(text, raw, awkward)

	var retried sync.Map
	options := rmq.ConsumerOptions{NameServer: w.nameServer(), Topic: w.topic, Group: w.group, Tags: "vip", RetryLevel: 1}
	consumer, err := c.Consumer(options, func(d rmq.Delivery) bool {
		if d.Retries > 0 {
			retried.Store(d.Receipt.ID, d.Message)
		}
		return d.Retries > 0
	})
	require.NoError(w.t, err)
	defer consumer.Close()
	await := func(sent qmq.Message) (got rmq.Message) {
		w.eventually(func() error {
			if m, ok := retried.Load(sent.ID); ok {
				got = m.(rmq.Message)
				return nil
			}
			return fmt.Errorf("%s has not come twice", sent.ID)
		})
		return got
	}
	got := await(text)
	require.Equal(w.t, "北京", string(got.Body))
	require.Equal(w.t, "17", got.Properties["order"])
	require.ElementsMatch(w.t, text.Tags, strings.Split(got.Properties["qmq_tags"], "||"))
	got = await(raw)
	require.Equal(w.t, binary, got.Body)
	require.Equal(w.t, "vip", got.Tag)
	var pairs map[string]string
	require.NoError(w.t, json.Unmarshal(await(awkward).Body, &pairs))
	require.Equal(w.t, awkward.Pairs, pairs)
}

// run returns the output of a millrace command.
func (w *qmqWorld) run(args ...string) string {
	binary, err := millraceBinary()
	require.NoError(w.t, err)
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	defer cancel()
	output, err := exec.CommandContext(ctx, binary, append(args, "--server", w.host)...).Output()
	require.NoError(w.t, err, "millrace %v", args)
	return string(output)
}
