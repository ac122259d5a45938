package interop

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/cat"
	"github.com/millrace/millrace/test/internal/remoting"
	"github.com/millrace/millrace/test/internal/server"
)

const (
	closedConnections = "millrace_transport_closed_total"
	refusedTrees      = "millrace_monitor_refused_trees_total"
)

// A badInput is what a broken sender writes, and the reason it must be counted under.
type badInput struct {
	name   string
	bytes  []byte
	reason string
	// hangUp ends the stream after the bytes. Without it the server must act by itself.
	hangUp bool
}

func announce(length uint32) []byte { return binary.BigEndian.AppendUint32(nil, length) }

func framed(payload string) []byte { return append(announce(uint32(len(payload))), payload...) }

// counted checks that action raises a metric by exactly one.
func (w *world) counted(metric, reason string, action func()) {
	w.t.Helper()
	labels := map[string]string{"reason": reason}
	before, err := w.server.API().Metric(metric, labels)
	require.NoError(w.t, err)
	action()
	w.eventually(func() error {
		after, err := w.server.API().Metric(metric, labels)
		if err == nil && after != before+1 {
			return fmt.Errorf("%s%v went from %v to %v", metric, labels, before, after)
		}
		return err
	})
}

// requireClose writes the input on a new connection, which the server must close.
func (w *world) requireClose(port string, input badInput) {
	w.t.Helper()
	conn := w.dial(port).Conn.(*net.TCPConn)
	_, err := conn.Write(input.bytes)
	require.NoError(w.t, err, input.name)
	if input.hangUp {
		require.NoError(w.t, conn.CloseWrite())
	}
	// This is shorter than the server's patience with a stalled frame. A reset is a close, too.
	require.NoError(w.t, conn.SetDeadline(time.Now().Add(20*time.Second)))
	_, err = io.Copy(io.Discard, conn)
	require.False(w.t, errors.Is(err, os.ErrDeadlineExceeded), "%s: the connection stayed open", input.name)
}

func TestBadRocketMQFrames(t *testing.T) {
	t.Parallel()
	good := remoting.Command{Code: remoting.SendMessage, Fields: remoting.SendFields("never-stored"), Body: []byte("body")}.Encode()
	inputs := []badInput{
		{name: "one byte too long", bytes: announce(16<<20 + 1), reason: "oversized_frame"},
		{name: "negative length", bytes: announce(math.MaxUint32), reason: "oversized_frame"},
		{name: "HTTP", bytes: []byte("GET / HTTP/1.1\r\n\r\n"), reason: "oversized_frame"},
		{name: "cut in the length", bytes: good[:2], reason: "truncated_frame", hangUp: true},
		{name: "cut in the body", bytes: good[:len(good)-1], reason: "truncated_frame", hangUp: true},
		{name: "empty", bytes: framed(""), reason: "malformed_command"},
		{name: "unknown header type", bytes: framed("\x07\x00\x00\x02{}"), reason: "malformed_command"},
		{name: "header longer than frame", bytes: framed("\x00\xff\xff\xff{}"), reason: "malformed_command"},
		{name: "not JSON", bytes: remoting.Frame([]byte("\xde\xad\xbe\xef"), nil), reason: "malformed_command"},
		{name: "unfinished JSON", bytes: remoting.Frame([]byte(`{"code":10,"extFields":{"a":"`), nil), reason: "malformed_command"},
		{name: "endless nesting", bytes: remoting.Frame(append([]byte(`{"x":`), bytes.Repeat([]byte("["), 50_000)...), nil), reason: "malformed_command"},
		{name: "short binary header", bytes: framed("\x01\x00\x00\x03\x00\x0a\x00"), reason: "malformed_command"},
	}
	for _, port := range []string{server.NameServerPort, server.BrokerPort, server.VIPPort} {
		t.Run(port[1:], func(t *testing.T) {
			t.Parallel()
			w := newMillraceWorld(t, t.TempDir())
			bystander := w.dial(server.BrokerPort)
			for i, input := range inputs {
				// The bystander is in the middle of a frame when the bad one comes.
				send := remoting.Command{Code: remoting.SendMessage, Fields: remoting.SendFields(w.topic), Body: []byte(input.name)}.Encode()
				_, err := bystander.Write(send[:len(send)/2])
				require.NoError(t, err)
				w.counted(closedConnections, input.reason, func() { w.requireClose(port, input) })
				_, err = bystander.Write(send[len(send)/2:])
				require.NoError(t, err)
				reply, err := remoting.Read(bystander)
				require.NoError(t, err)
				require.Equal(t, remoting.Success, reply.Code, reply.Remark)

				stored, err := bystander.Body(w.topic, 0, int64(i))
				require.NoError(t, err)
				require.Equal(t, input.name, string(stored))
			}
			status, err := w.server.API().Status()
			require.NoError(t, err)
			require.EqualValues(t, len(inputs), status.Broker.Messages)
		})
	}
}

// A request that is well framed but wrong gets an error, and the connection lives on.
func TestBadRocketMQRequests(t *testing.T) {
	t.Parallel()
	w := newMillraceWorld(t, t.TempDir())
	conn := w.dial(server.BrokerPort)
	send := func(field, value string) remoting.Command {
		fields := remoting.SendFields(w.topic)
		fields[field] = value
		return remoting.Command{Code: remoting.SendMessage, Fields: fields, Body: []byte("body")}
	}
	for cause, request := range map[string]remoting.Command{
		"31999":     {Code: 31999},
		"queueId":   send("queueId", "first"),
		"topic":     send("topic", "no spaces"),
		"batch":     send("batch", "true"),
		"body":      {Code: remoting.SendMessage, Fields: remoting.SendFields(w.topic)},
		"heartbeat": {Code: remoting.Heartbeat, Body: []byte("{")},
	} {
		_, err := conn.Call(request.Code, request.Fields, request.Body)
		var refusal *remoting.RefusalError
		require.ErrorAs(t, err, &refusal, cause)
		require.Regexp(t, "(?i)"+cause, refusal.Remark)
	}
	require.NoError(t, w.sendBare(conn, []byte("good")))
	stored, err := conn.Body(w.topic, 0, 0)
	require.NoError(t, err)
	require.Equal(t, "good", string(stored))
}

func TestBadCATFrames(t *testing.T) {
	t.Parallel()
	w := newMillraceWorld(t, t.TempDir())
	start := time.Now()
	trees := 0
	tree := func() []byte {
		trees++
		root := cat.Transaction{Type: "URL", Name: "/pay", Status: cat.Success, Duration: time.Millisecond}
		return cat.Tree{Domain: "shop", Index: trees, At: time.Now(), Root: root}.Frame()
	}
	bystander := w.dial(server.CATPort)
	write := func(conn net.Conn, data []byte) {
		_, err := conn.Write(data)
		require.NoError(t, err)
	}
	sample := cat.Tree{Domain: "shop", At: start, Root: cat.Transaction{Type: "URL", Name: "/lost"}}.Frame()

	for _, input := range []badInput{
		{name: "far too long", bytes: announce(1 << 30), reason: "too_large"},
		{name: "negative length", bytes: announce(math.MaxUint32), reason: "too_large"},
		{name: "cut in the length", bytes: sample[:2], reason: "cut_short", hangUp: true},
		{name: "cut in the tree", bytes: sample[:len(sample)-1], reason: "cut_short", hangUp: true},
	} {
		frame := tree()
		write(bystander, frame[:len(frame)/2])
		w.counted(refusedTrees, input.reason, func() { w.requireClose(server.CATPort, input) })
		write(bystander, frame[len(frame)/2:])
	}

	// CAT has no replies. A whole frame that makes no sense is counted, and the stream goes on.
	for _, input := range []badInput{
		{name: "unknown format", bytes: framed("XYZ and more"), reason: "unknown_format"},
		{name: "unfinished tree", bytes: framed(string(sample[4 : len(sample)-2])), reason: "malformed"},
		{name: "endless string", bytes: framed("NT1\xff\xff\xff\xff\x07shop"), reason: "malformed"},
		{name: "text without a header", bytes: framed("PT1\tshop"), reason: "malformed"},
	} {
		w.counted(refusedTrees, input.reason, func() { write(bystander, slices.Concat(tree(), input.bytes, tree())) })
	}

	want := []server.Row{{Type: "URL", Name: "/pay", Count: int64(trees)}}
	w.eventually(func() error {
		rows, err := w.server.API().Report("transaction", "shop", start)
		if err == nil && !slices.Equal(rows, want) {
			return fmt.Errorf("the report has %+v, want %+v", rows, want)
		}
		return err
	})
}
