package qmq_test

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/node"
	"github.com/millrace/millrace/dataplane/protocol/qmq/wire"
)

func TestAMessageArrivesAsSent(t *testing.T) {
	s := newServer(t)
	c := s.consumer("order.created", "billing", "c")
	s.dial().send(tagged(message("order.created", "m1", "city=北京", "empty="), "eu", "vip"), message("order|created", "m2"))
	got := c.pull()
	require.Equal(t, []string{"m1", "m2"}, ids(got))
	require.Equal(t, "order.created", string(got[1].Subject))
	require.Equal(t, [][]byte{[]byte("eu"), []byte("vip")}, got[0].Tags)
	require.Equal(t, map[string]string{"qmq_createTime": "1234", "city": "北京", "empty": ""}, pairsOf(got[0]))
	require.Equal(t, map[string]string{"qmq_createTime": "1234"}, pairsOf(got[1]))
}

func TestEachMessageOfABatchHasItsOwnResult(t *testing.T) {
	s := newServer(t)
	c, p := s.consumer("s", "g", "c"), s.dial()
	huge := message("s", "huge")
	for i := range 140 {
		huge.Pairs = append(huge.Pairs, message("", "", fmt.Sprint(i, "=", strings.Repeat("x", 30_000))).Pairs...)
	}
	damaged := p.encode(message("s", "damaged", "k=v"))
	damaged[len(damaged)-1] ^= 1
	body := append(damaged, p.encode(
		message("s", "a"), message("a b", "spaced"), message("s", "b"), huge, message("s", "c"), message("TBW102", "reserved"),
		message("%DLQ%g", "foreign"), message("s", "overlong", "k="+strings.Repeat("x", 70_000)), message("other", "d"),
		tagged(message("s", "tags"), strings.Split("abcdefghijk", "")...), due(message("s", "far"), s.clock.Now().AddDate(3, 0, 0)),
	)...)
	got := map[string]string{}
	for _, r := range p.results(body) {
		got[string(r.ID)] = fmt.Sprint(r.Verdict, " ", r.Remark)
	}
	want := map[string]string{
		"damaged": "^6 .*CRC", "spaced": "^5 .*must be", "huge": "^5 .*limit is 4194304", "reserved": "^5 .*broker's own",
		"foreign": "^5 .*must be", "overlong": "^5 .*setLargeString", "tags": "^5 .*10 tags", "far": "^5 .*two years",
	}
	require.Len(t, got, len(want))
	for id, pattern := range want {
		require.Regexp(t, pattern, got[id], id)
	}
	require.Equal(t, []string{"a", "b", "c"}, ids(c.pull()))

	whole := p.encode(message("s", "cut"))
	require.Equal(t, wire.Failure, p.call(wire.CodeSend, whole[:len(whole)-1]).Code)
	_, metrics := s.http("GET", "/metrics")
	require.Contains(t, metrics, `millrace_qmq_refused_total{reason="checksum",request="send"} 1`)
}

func TestVersion3(t *testing.T) {
	s := newServer(t)
	c, p := s.consumer("s", "g", "c"), s.dial()
	p.version = wire.Version3
	route := p.register(wire.Register{Consumer: wire.Consumer{Subject: "s"}, Role: wire.RoleProducer})
	require.Equal(t, wire.Route{Subject: "s", Role: wire.RoleProducer, Brokers: []wire.Broker{{Name: "millrace", Address: s.address(), Access: wire.ReadWrite}}}, route)
	results := p.results(p.encode(message("s", "a", "qmq_createTIme=1234"), message("s", "b")))
	require.Equal(t, []wire.Result{{ID: []byte("a")}, {ID: []byte("b")}}, results)
	require.Equal(t, "1234", pairsOf(c.pull()[0])["qmq_createTime"])
	require.Equal(t, wire.Success, p.call(wire.CodeHeartbeat, nil).Code)
	require.Equal(t, wire.UnknownRequest, p.call(26, nil).Code)
}

func TestOnlyTheFlagDelays(t *testing.T) {
	s := newServer(t)
	c, at := s.consumer("s", "g", "c"), s.clock.Now().Add(3*time.Second)
	unflagged := message("s", "unflagged")
	unflagged.DueAt = at.UnixMilli()
	s.dial().send(due(message("s", "later"), at), unflagged, due(message("s", "past"), at.Add(-time.Hour)))
	require.Equal(t, []string{"unflagged", "past"}, ids(c.pull()))
	later := c.next(50 * time.Millisecond)
	require.Equal(t, []string{"later"}, ids(later))
	require.False(t, later[0].Delayed)
	require.GreaterOrEqual(t, later[0].DueAt, at.UnixMilli(), "when it joined its queue")
}

func TestAFrameThatCannotBeReadClosesOnlyItsConnection(t *testing.T) {
	s := newServer(t)
	other := s.dial()
	for _, code := range []wire.Code{wire.CodePull, wire.CodeAck, wire.CodeRegister} {
		c := s.dial()
		c.post(code, []byte{0, 9, 'x'})
		_, open := <-c.replies
		require.False(t, open)
	}
	other.send(message("s", "a"))
}

// BenchmarkSend counts the allocations of the whole server, with 1,024 sends of 1 KiB in each round trip.
func BenchmarkSend(b *testing.B) {
	c := config.Default()
	c.DataDir, c.Ports, c.Monitor.Enabled = b.TempDir(), config.Ports{}, false
	n, err := node.Start(env.System(), c, "test")
	require.NoError(b, err)
	defer n.Close()
	socket, err := net.Dial("tcp", n.Addresses().QMQ.String())
	require.NoError(b, err)
	defer socket.Close()

	const window = 1024
	m := tagged(message("order.created", "270102.101232.192.0.2.10.25083.0", "qmq_appCode=shop", "qmq_createTime=1798884752951", "k="+strings.Repeat("x", 1024)), "vip")
	frame := wire.End(m.AppendSent(wire.Header{Code: wire.CodeSend, Version: wire.Version9}.Begin(nil), wire.Version9))
	frames, replies := []byte(strings.Repeat(string(frame), window)), make([]byte, window*(4+wire.HeaderBytes))
	b.ReportAllocs()
	b.ResetTimer()
	for left := b.N; left > 0; left -= window {
		count := min(left, window)
		_, err := socket.Write(frames[:count*len(frame)])
		require.NoError(b, err)
		_, err = io.ReadFull(socket, replies[:count*(4+wire.HeaderBytes)])
		require.NoError(b, err)
	}
	b.StopTimer()
	header, body, err := wire.Decode(replies[4 : 4+wire.HeaderBytes])
	require.NoError(b, err)
	require.Equal(b, wire.Success, header.Code)
	require.Empty(b, body)
}
