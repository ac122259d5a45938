package load

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/test/internal/remoting"
)

// answerBatch reads one batch as a server would, and returns its bodies and the reply.
type answerBatch func(t *testing.T, conn io.Reader, refuse bool) (bodies [][]byte, reply []byte)

func answerRocketMQ(t *testing.T, conn io.Reader, refuse bool) (bodies [][]byte, reply []byte) {
	request, err := remoting.Read(conn)
	require.NoError(t, err)
	require.Equal(t, 320, request.Code)
	for rest := request.Body; len(rest) > 0; rest = rest[binary.BigEndian.Uint32(rest):] {
		bodies = append(bodies, rest[20:][:binary.BigEndian.Uint32(rest[16:])])
	}
	require.NotContains(t, string(request.Body), keyMark)
	answer := remoting.Command{Opaque: request.Opaque, Flag: 1}
	if refuse {
		answer.Code = 14
	}
	return bodies, answer.Encode()
}

func answerKafka(t *testing.T, conn io.Reader, refuse bool) (bodies [][]byte, reply []byte) {
	var prefix [14]byte // length, key, version, correlation id, and no client id
	_, err := io.ReadFull(conn, prefix[:])
	require.NoError(t, err)
	payload := make([]byte, int(binary.BigEndian.Uint32(prefix[:]))+4-len(prefix))
	_, err = io.ReadFull(conn, payload)
	require.NoError(t, err)
	request, batch := kmsg.ProduceRequest{Version: produceVersion}, kmsg.RecordBatch{}
	require.NoError(t, request.ReadFrom(payload))
	encoded := request.Topics[0].Partitions[0].Records
	require.NoError(t, batch.ReadFrom(encoded))
	require.Equal(t, crc32.Checksum(encoded[kafkaChecksumEnd:], castagnoli), uint32(batch.CRC))
	for rest := batch.Records; len(rest) > 0; {
		var record kmsg.Record
		require.NoError(t, record.ReadFrom(rest))
		length, lengthBytes := binary.Varint(rest)
		bodies, rest = append(bodies, record.Value), rest[lengthBytes+int(length):]
	}
	var outcome kmsg.ProduceResponseTopicPartition
	if refuse {
		outcome.ErrorCode = 6
	}
	response := kmsg.ProduceResponse{Version: produceVersion, Topics: []kmsg.ProduceResponseTopic{{Partitions: []kmsg.ProduceResponseTopicPartition{outcome}}}}
	reply = response.AppendTo(append(make([]byte, 4), prefix[kafkaCorrelationAt:][:4]...))
	binary.BigEndian.PutUint32(reply, uint32(len(reply)-4))
	return bodies, reply
}

// begin runs a generator beside the test, which plays the server.
func begin(t *testing.T, generator *Generator, limit Limit) (finish func() Result) {
	var result Result
	ended := make(chan error, 1)
	go func() {
		var err error
		result, err = generator.Run(t.Context(), limit)
		ended <- err
	}()
	return func() Result {
		require.NoError(t, <-ended)
		return result
	}
}

func TestBatchesCountTheirMessages(t *testing.T) {
	const size, batches = 100, 60 // More than the ring holds.
	rocketMQ, err := NewRocketMQBatches("t", remoting.Route{BrokerName: "b", Queues: 4}, size)
	require.NoError(t, err)
	for name, test := range map[string]struct {
		wire   Wire
		answer answerBatch
	}{
		"rocketmq": {rocketMQ, answerRocketMQ},
		"kafka":    {&Kafka{Topic: "t", Partitions: 4, Records: size}, answerKafka},
	} {
		t.Run(name, func(t *testing.T) {
			near, far := net.Pipe()
			defer far.Close()
			generator := New(near, test.wire, 1024, 8)
			finish := begin(t, generator, Limit{Sends: size*batches - 1, Duration: time.Minute})
			var all [][]byte
			for i := range batches {
				bodies, reply := test.answer(t, far, i%10 == 0)
				all = append(all, bodies...)
				_, err := far.Write(reply)
				require.NoError(t, err)
			}
			result := finish()
			require.EqualValues(t, size*batches*9/10, result.Confirmed)
			require.EqualValues(t, size*batches/10, result.Refused)
			require.Len(t, all, size*batches)
			for i, body := range all {
				number, sent := generator.Number(body)
				require.True(t, sent)
				require.EqualValues(t, i, number)
			}
		})
	}
}

// With a window of one, a generator that timed from the write would see the stall in one send alone.
func TestAStallCountsAgainstAllThatFellDue(t *testing.T) {
	const sends, stall = 100, 300 * time.Millisecond
	near, far := net.Pipe()
	defer far.Close()
	finish := begin(t, New(near, JetStream{Subject: "t"}, 64, 1), Limit{Sends: sends, Duration: time.Minute, Rate: 1000})
	input := bufio.NewReader(far)
	for i := range sends {
		_, reply, _, readErr := readJetStream(input)
		if i == 0 {
			time.Sleep(stall)
		}
		_, err := far.Write(reply)
		require.NoError(t, errors.Join(readErr, err))
	}
	quickest, err := finish().Latency.GetMinValue()
	require.NoError(t, err)
	require.Greater(t, time.Duration(quickest), stall/2)
}
