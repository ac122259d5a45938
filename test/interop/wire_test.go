package interop

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/remoting"
	"github.com/millrace/millrace/test/internal/server"
)

// These scenarios use bare sockets, for what the clients would hide by retrying
// or by polling.

func requireResult(t *testing.T, code int, err error) {
	t.Helper()
	var refusal *remoting.RefusalError
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, code, refusal.Code, refusal.Remark)
}

// sendBare sends a body, uncompressed, to queue 0.
func (w *world) sendBare(conn *remoting.Conn, body []byte) error {
	_, err := conn.Call(remoting.SendMessage, remoting.SendFields(w.topic), body)
	return err
}

func TestBodyLimitIsExact(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	conn := w.dial(server.BrokerPort)
	body := w.message(maxBodyBytes + 1).Body
	requireResult(t, remoting.MessageIllegal, w.sendBare(conn, body))
	require.NoError(t, w.sendBare(conn, body[:maxBodyBytes]))

	var stored []byte
	w.eventually(func() (err error) {
		stored, err = conn.Body(w.topic, 0, 0)
		return err
	})
	require.True(t, string(stored) == string(body[:maxBodyBytes]), "the stored body differs")
}

func TestEmptyPullWaits(t *testing.T) {
	t.Parallel()
	const wait = 2 * time.Second
	w := newWorld(t)
	conn := w.dial(server.BrokerPort)
	require.NoError(t, w.sendBare(conn, []byte("creates the topic")))

	start := time.Now()
	_, err := conn.Pull(w.topic, 1, 0, "*", wait)
	requireResult(t, remoting.PullNotFound, err)
	require.Greater(t, time.Since(start), wait/2)
}

// Clients check tags again, so only a bare pull shows that the broker filters.
func TestBrokerFiltersByTag(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	conn := w.dial(server.BrokerPort)
	for _, tag := range []string{"placed", "cancelled", "paid"} {
		fields := remoting.SendFields(w.topic)
		fields["properties"] = "TAGS\x01" + tag
		_, err := conn.Call(remoting.SendMessage, fields, []byte("order "+tag))
		require.NoError(t, err)
	}
	var reply remoting.Command
	w.eventually(func() (err error) {
		reply, err = conn.Pull(w.topic, 0, 0, "sent || paid", 0)
		return err
	})
	require.Contains(t, string(reply.Body), "order paid")
	require.NotContains(t, string(reply.Body), "order placed")
	require.Equal(t, "3", reply.Fields["nextBeginOffset"])
}

func TestOffsetByTime(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	conn := w.dial(server.BrokerPort)
	// Each of these times lies before the message with its index, and the last after all.
	times := []time.Time{time.Now().Add(-time.Hour)}
	for range 5 {
		require.NoError(t, w.sendBare(conn, []byte("tick")))
		time.Sleep(5 * time.Millisecond)
		times = append(times, time.Now())
		time.Sleep(5 * time.Millisecond)
	}
	w.eventually(func() error {
		_, err := conn.Body(w.topic, 0, 4)
		return err
	})
	for want, at := range times {
		offset, err := conn.OffsetAt(w.topic, 0, at)
		require.NoError(t, err)
		require.EqualValues(t, want, offset)
	}
}

func TestMembersAreToldOfChanges(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	require.NoError(t, w.sendBare(w.dial(server.BrokerPort), []byte("creates the topic")))
	join := func(id string) *remoting.Conn {
		conn := w.dial(server.BrokerPort)
		_, err := conn.Call(remoting.Heartbeat, nil, fmt.Appendf(nil, `{"clientID":%q,"consumerDataSet":[{"groupName":%q,
			"consumeType":"CONSUME_PASSIVELY","messageModel":"CLUSTERING","consumeFromWhere":"CONSUME_FROM_FIRST_OFFSET",
			"subscriptionDataSet":[{"topic":%q,"subString":"*","subVersion":1,"expressionType":"TAG"}]}]}`, id, w.group, w.topic))
		require.NoError(t, err)
		return conn
	}
	stayer := join("stayer")
	requireNotice := func(change func()) {
		// A member may be told of an earlier change more than once.
		time.Sleep(time.Second)
		_, err := stayer.MaxOffset(w.topic, 0)
		require.NoError(t, err)
		stayer.DropRequests()

		change()
		notice, err := stayer.NextRequest()
		require.NoError(t, err)
		require.Equal(t, remoting.NotifyGroupChange, notice.Code)
		require.Equal(t, w.group, notice.Fields["consumerGroup"])
	}
	var visitor *remoting.Conn
	requireNotice(func() { visitor = join("visitor") })
	requireNotice(func() { visitor.Close() })
}
