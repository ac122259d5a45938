package client_test

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/client"
	"github.com/millrace/millrace/dataplane/client/clienttest"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// rig is a real server and a producer for it.
type rig struct {
	t        *testing.T
	server   *clienttest.Server
	config   client.Config
	producer *client.Producer
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{t: t, server: clienttest.Start(t)}
	r.config = client.Config{Server: r.server.NameServer, RetryFor: time.Minute}
	r.producer = client.NewProducer(r.config, client.ProducerOptions{})
	t.Cleanup(func() { require.NoError(t, r.producer.Close()) })
	return r
}

func (r *rig) send(bodies ...string) {
	for _, body := range bodies {
		_, err := r.producer.Send(r.t.Context(), message(body))
		require.NoError(r.t, err)
	}
}

func (r *rig) reader(opts client.ReaderOptions) *client.Reader {
	opts.Topic = "t"
	reader, err := client.NewReader(r.t.Context(), r.config, opts)
	require.NoError(r.t, err)
	r.t.Cleanup(reader.Close)
	return reader
}

// read returns at least n messages.
func (r *rig) read(reader *client.Reader, n int) (all []client.Delivery) {
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	for len(all) < n {
		batch, err := reader.Next(ctx)
		require.NoError(r.t, err)
		all = append(all, batch...)
	}
	return all
}

func (r *rig) bodies(all []client.Delivery) (bodies []string) {
	for _, d := range all {
		body, err := d.Body()
		require.NoError(r.t, err)
		bodies = append(bodies, string(body))
	}
	return bodies
}

func (r *rig) expect(reader *client.Reader, want ...string) {
	requireSame(r.t, want, r.bodies(r.read(reader, len(want))))
}

func TestMessageArrivesWhole(t *testing.T) {
	r := newRig(t)
	body := bytes.Repeat([]byte{0, 1, 2, 0xFF}, wire.MaxBodyBytes/4)
	receipt, err := r.producer.Send(t.Context(), client.Message{
		Topic: "t", Body: body, Tag: "付款", Keys: []string{"k1", "k2"}, Properties: map[string]string{"trace": `"x"`},
	})
	require.NoError(t, err)

	got := r.read(r.reader(client.ReaderOptions{FromStart: true}), 1)
	d := got[0]
	require.Equal(t, receipt, client.Receipt{ID: d.ID(), Queue: d.Queue, Offset: d.Offset})
	require.True(t, string(body) == r.bodies(got)[0])
	require.Equal(t, "付款", d.Tag())
	require.Equal(t, []string{"k1", "k2"}, d.Keys())
	require.Equal(t, `"x"`, d.Property("trace"))
}

func TestOrderKeyKeepsOrderAcrossBatches(t *testing.T) {
	r := newRig(t)
	const total = 20_000
	want := map[string][]string{}
	for i := range total {
		m := message(strconv.Itoa(i))
		m.OrderKey = strconv.Itoa(i % 7)
		m.Tag = m.OrderKey
		want[m.Tag] = append(want[m.Tag], string(m.Body))
		require.NoError(t, r.producer.SendAsync(t.Context(), m, nil))
	}
	require.NoError(t, r.producer.Close())

	got := map[string][]string{}
	all := r.read(r.reader(client.ReaderOptions{FromStart: true}), total)
	for i, body := range r.bodies(all) {
		got[all[i].Tag()] = append(got[all[i].Tag()], body)
	}
	require.Equal(t, want, got)
}

func TestReaderStartsAtTheEnd(t *testing.T) {
	r := newRig(t)
	r.send("a", "b", "c", "d")
	plain, grouped := r.reader(client.ReaderOptions{}), r.reader(client.ReaderOptions{Group: "g"})
	r.send("e", "f", "g", "h")
	r.expect(plain, "e", "f", "g", "h")
	r.expect(grouped, "e", "f", "g", "h")
}

func TestReaderWaitsForItsTopic(t *testing.T) {
	r := newRig(t)
	notices := make(chan error, 1)
	reader := r.reader(client.ReaderOptions{Notice: func(err error) { notices <- err }})
	require.ErrorContains(t, <-notices, "does not exist yet")
	r.send("a", "b")
	r.expect(reader, "a", "b")
}

func TestGroupResumesAfterWhatWasCommitted(t *testing.T) {
	r := newRig(t)
	r.send("before")
	r.reader(client.ReaderOptions{Group: "g"}).Close()
	r.send("a", "b", "c", "d")

	reader := r.reader(client.ReaderOptions{Group: "g"})
	all := r.read(reader, 4)
	require.NoError(t, reader.Commit(t.Context(), &all[0]))
	reader.Close()
	_, err := reader.Next(t.Context())
	require.ErrorIs(t, err, client.ErrClosed)

	r.expect(r.reader(client.ReaderOptions{Group: "g", FromStart: true}), r.bodies(all[1:])...)
}

func TestBothOutlastARestart(t *testing.T) {
	r := newRig(t)
	r.send("a")
	reader := r.reader(client.ReaderOptions{FromStart: true})
	r.expect(reader, "a")
	r.server.Stop()
	require.NoError(t, r.producer.SendAsync(t.Context(), message("b"), nil))
	r.server.Resume()
	r.expect(reader, "b")
}

func TestReaderStartsAtOffsetsAndFilters(t *testing.T) {
	r := newRig(t)
	var receipts []client.Receipt
	for i, tag := range []string{"x", "x", "y", "z"} {
		receipt, err := r.producer.Send(t.Context(), client.Message{Topic: "t", Body: []byte(strconv.Itoa(i)), Tag: tag, OrderKey: "k"})
		require.NoError(t, err)
		receipts = append(receipts, receipt)
	}
	from := map[client.Queue]int64{receipts[1].Queue: receipts[1].Offset}
	r.expect(r.reader(client.ReaderOptions{Offsets: from, Filter: client.Tags("x", "z")}), "1", "3")
	r.expect(r.reader(client.ReaderOptions{Since: time.Now().Add(-time.Hour)}), numbers(4)...)
}

func numbers(n int) (all []string) {
	for i := range n {
		all = append(all, strconv.Itoa(i))
	}
	return all
}

// requireSame is require.ElementsMatch, in less than quadratic time.
func requireSame(t *testing.T, want, got []string) {
	t.Helper()
	require.Equal(t, slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got)))
}
