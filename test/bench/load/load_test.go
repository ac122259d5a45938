package load

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/remoting"
)

// readSend reads one send as a server would, and returns both possible answers.
type readSend func(*bufio.Reader) (body, yes, no []byte, err error)

func readRocketMQ(r *bufio.Reader) (body, yes, no []byte, err error) {
	request, err := remoting.Read(r)
	if err != nil {
		return nil, nil, nil, err
	}
	if _, err := strconv.ParseInt(request.Fields["g"], 10, 64); err != nil {
		return nil, nil, nil, err
	}
	reply := remoting.Command{Opaque: request.Opaque, Flag: 1}
	yes = reply.Encode()
	reply.Code, reply.Remark = 14, "no room"
	return request.Body, yes, reply.Encode(), nil
}

func readJetStream(r *bufio.Reader) (body, yes, no []byte, err error) {
	var subject, replyTo string
	var length int
	if _, err := fmt.Fscanf(r, "PUB %s %s %d\n", &subject, &replyTo, &length); err != nil {
		return nil, nil, nil, err
	}
	body = make([]byte, length+len("\r\n"))
	_, err = io.ReadFull(r, body)
	message := func(ack string) []byte {
		return fmt.Appendf(nil, "INFO {}\r\nMSG %s 1 %d\r\n%s\r\n", replyTo, len(ack), ack)
	}
	return body[:length], message(`{"stream":"s","seq":7}`), message(`{"error":{"description":"no room"},"seq":0}`), err
}

// serve refuses every tenth send, and cuts each reply in two at a different place.
func serve(conn net.Conn, read readSend, sends int) (bodies [][]byte, err error) {
	r := bufio.NewReader(conn)
	for i := range sends {
		body, reply, refusal, err := read(r)
		if err != nil {
			return nil, err
		}
		if i%10 == 0 {
			reply = refusal
		}
		cut := 1 + i%(len(reply)-1)
		if _, err := (&net.Buffers{reply[:cut], reply[cut:]}).WriteTo(conn); err != nil {
			return nil, err
		}
		bodies = append(bodies, body)
	}
	return bodies, nil
}

func TestOnlyConfirmationsCount(t *testing.T) {
	const sends = 5000 // More than the ring holds.
	rocketMQ, err := NewRocketMQ("t", remoting.Route{BrokerName: "b", Queues: 4})
	require.NoError(t, err)
	for name, test := range map[string]struct {
		wire Wire
		read readSend
	}{
		"rocketmq":  {rocketMQ, readRocketMQ},
		"jetstream": {JetStream{Subject: "t"}, readJetStream},
	} {
		t.Run(name, func(t *testing.T) {
			near, far := net.Pipe()
			var bodies [][]byte
			served := make(chan error)
			go func() {
				var err error
				bodies, err = serve(far, test.read, sends)
				served <- errors.Join(err, far.Close())
			}()
			generator := New(near, test.wire, 1024, 100)
			result, err := generator.Run(t.Context(), Limit{Sends: sends, Duration: time.Minute})
			require.NoError(t, <-served)
			require.NoError(t, err)

			require.EqualValues(t, sends*9/10, result.Confirmed)
			require.EqualValues(t, sends/10, result.Refused)
			require.EqualValues(t, result.Confirmed, result.Latency.GetCount())
			require.Contains(t, result.FirstRefusal, "no room")
			distinct := map[string]bool{}
			for _, body := range bodies {
				require.True(t, generator.Sent(body))
				distinct[string(body)] = true
				body[len(body)-1]++
				require.False(t, generator.Sent(body))
			}
			require.Len(t, distinct, sends)
		})
	}
}

func TestWindowIsKept(t *testing.T) {
	const inFlight = 100
	near, far := net.Pipe()
	received := make(chan int)
	go func() {
		count := 0
		for r := bufio.NewReader(far); ; count++ {
			if count == inFlight {
				_ = far.SetDeadline(time.Now().Add(100 * time.Millisecond))
			}
			if _, _, _, err := readJetStream(r); err != nil {
				break
			}
		}
		far.Close()
		received <- count
	}()
	_, err := New(near, JetStream{Subject: "t"}, 64, inFlight).Run(t.Context(), Limit{Sends: 1000, Duration: time.Minute})
	require.ErrorContains(t, err, "100 sends unanswered")
	require.Equal(t, inFlight, <-received)
}
