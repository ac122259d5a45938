package load

import (
	"encoding/binary"
	"fmt"
	"net"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/remoting"
)

// servePulls has a queue of the bodies with these numbers, and gives two at a time.
func servePulls(conn net.Conn, numbers []uint64) {
	defer conn.Close()
	for {
		request, err := remoting.Read(conn)
		if err != nil {
			return
		}
		from, _ := strconv.Atoi(request.Fields["queueOffset"])
		to := min(from+2, len(numbers))
		reply := remoting.Command{Opaque: request.Opaque, Flag: 1, Fields: remoting.Fields{"nextBeginOffset": fmt.Sprint(to)}}
		if from == to {
			reply.Code = remoting.PullNotFound
		}
		for _, number := range numbers[from:to] {
			record := append(binary.BigEndian.AppendUint32(nil, 96), make([]byte, 80)...)
			reply.Body = append(reply.Body, binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(record, 8), number)...)
		}
		frame := reply.Encode()
		_, _ = (&net.Buffers{frame[:20], frame[20:]}).WriteTo(conn) // the next read fails too
	}
}

func TestADrainChecksWhatItReceives(t *testing.T) {
	for complaint, numbers := range map[string][]uint64{
		"":                         {0, 1, 2, 3, 4},
		"the backlog has ended":    {0, 1, 2, 3},
		"send 1 has arrived twice": {0, 1, 2, 1, 4},
		"was never sent":           {0, 1, 2, 3, 5},
	} {
		client, server := net.Pipe()
		go servePulls(server, numbers)
		d := Drain{Messages: 5, Number: func(body []byte) (int64, bool) {
			seq := int64(binary.BigEndian.Uint64(body))
			return seq, seq < 5
		}}
		received, _, err := d.Run(t.Context(), client, &Pulls{Group: Group{Route: remoting.Route{Queues: 1}, Batch: 2}})
		client.Close()
		if complaint != "" {
			require.ErrorContains(t, err, complaint)
			continue
		}
		require.NoError(t, err)
		require.EqualValues(t, 5, received)
	}
}
