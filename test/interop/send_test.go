package interop

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/remoting"
	"github.com/millrace/millrace/test/internal/rmq"
)

const maxBodyBytes = 4 << 20

func TestAutoCreate(t *testing.T) {
	t.Parallel()
	each(t, allClients, func(t *testing.T, c rmq.Client) {
		w := newWorld(t)
		_, err := remoting.LookUp(w.nameServer(), w.topic)
		require.ErrorContains(t, err, "result 17")

		sent := w.sender(c).sendEach(w.message(10))
		require.Equal(t, queues, w.awaitRoute(w.topic).Queues)
		w.subscribe(c, rmq.ConsumerOptions{}).await(sent...)
	})
}

func TestSendModes(t *testing.T) {
	t.Parallel()
	each(t, allCodecs, func(t *testing.T, c rmq.Client) {
		w := newWorld(t)
		s := w.sender(c)
		start := time.Now()
		confirmed := w.messages(20)
		receipts := make([]rmq.Receipt, len(confirmed))
		for i, message := range confirmed {
			receipts[i] = s.send([]rmq.Mode{rmq.Sync, rmq.Async}[i%2], message)
		}
		oneWay := w.messages(10)
		for _, message := range oneWay {
			s.send(rmq.OneWay, message)
		}

		in := w.subscribe(c, rmq.ConsumerOptions{})
		in.await(slices.Concat(confirmed, oneWay)...)
		for i, message := range confirmed {
			got := in.of(message)[0]
			require.Equal(t, receipts[i], got.Receipt, "ids and position of %s", name(message))
			require.Zero(t, got.Retries)
			require.IsNonDecreasing(t, []int64{start.UnixMilli(), got.BornMillis, got.StoredMillis, got.at.UnixMilli()})
		}
	})
}

func TestBatch(t *testing.T) {
	t.Parallel()
	each(t, allCodecs, func(t *testing.T, c rmq.Client) {
		w := newWorld(t)
		s := w.sender(c)
		for _, mode := range []rmq.Mode{rmq.Sync, rmq.Async} {
			batch := w.messages(50)
			for i := range batch {
				batch[i].Tag, batch[i].Flag = "tag-"+name(batch[i]), int32(i)
			}
			receipt := s.send(mode, batch...)
			offsetIDs := strings.Split(receipt.OffsetID, ",")
			require.Len(t, offsetIDs, len(batch))

			in := w.subscribe(c, rmq.ConsumerOptions{Group: w.group + string(mode)})
			in.await(batch...)
			for i, message := range batch {
				got := in.of(message)[0].Receipt
				require.Equal(t, rmq.Receipt{ID: got.ID, OffsetID: offsetIDs[i], Broker: receipt.Broker, Queue: receipt.Queue, Offset: receipt.Offset + int64(i)}, got)
			}
		}
	})
}

// Every client reads what every client wrote, with all that a message can carry.
func TestBetweenClients(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var sent []rmq.Message
	for _, c := range allCodecs {
		sent = append(sent, w.sender(c.open(t)).sendEach(awkwardMessages(w)...)...)
	}
	each(t, allCodecs, func(t *testing.T, c rmq.Client) {
		reader := worldAt(t, w.host)
		reader.ledger.record(sent)
		reader.subscribe(c, rmq.ConsumerOptions{Topic: w.topic}).await(sent...)
	})
}

func awkwardMessages(w *world) []rmq.Message {
	var messages []rmq.Message
	for _, change := range []func(*rmq.Message){
		func(m *rmq.Message) { m.Body = []byte{0} },
		func(m *rmq.Message) { m.Body = bytes.Repeat([]byte("compressible "), 10_000) },
		func(m *rmq.Message) { m.Body = m.Body[:4095] }, // Clients compress from 4096 bytes on.
		func(m *rmq.Message) { m.Body = m.Body[:4096] },
		func(m *rmq.Message) { m.Flag = math.MinInt32 },
		func(m *rmq.Message) { m.Tag = "订单-é-🚚" },
		func(m *rmq.Message) { m.Keys = append(m.Keys, "order-17", "客户") },
		func(m *rmq.Message) {
			m.Properties = map[string]string{
				"city": "杭州 🌊", "键": "value", "markup": `<a href="x">&\u0041\</a>`,
				"controls": "tab\t line\r\n \x03 \u2028.", "json": `{"code":1}`,
			}
		},
		func(m *rmq.Message) { m.Properties = map[string]string{"long": strings.Repeat("x", 30_000)} },
	} {
		message := w.message(5000)
		change(&message)
		messages = append(messages, message)
	}
	return messages
}

func TestVIPChannel(t *testing.T) {
	t.Parallel()
	each(t, javaClients, func(t *testing.T, c rmq.Client) {
		w := newWorld(t)
		sent := w.senderWith(c, rmq.ProducerOptions{VIP: true}).sendEach(w.messages(10)...)
		w.subscribe(c, rmq.ConsumerOptions{}).await(sent...)
	})
}

func TestLargestBody(t *testing.T) {
	t.Parallel()
	each(t, allClients, func(t *testing.T, c rmq.Client) {
		w := newWorld(t)
		s := w.sender(c)
		// The limit applies after compression, which makes random bytes a little longer.
		largest := w.message(maxBodyBytes)
		clear(largest.Body[:16<<10])
		s.send(rmq.Sync, largest)

		oversized := w.message(maxBodyBytes + 1)
		_, err := s.try(rmq.Sync, oversized)
		require.Error(t, err)
		require.Regexp(t, `(?i)code: 13\b`, err.Error())

		after := s.sendEach(w.message(10))
		in := w.subscribe(c, rmq.ConsumerOptions{})
		in.await(append(after, largest)...)
		w.awaitCommits(w.group)
		in.lacks(oversized)
	})
}
