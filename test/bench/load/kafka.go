package load

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// produceVersion is the last whose reply has no tagged fields.
	produceVersion     = 8
	kafkaCorrelationAt = 8
	// Where a record batch has its fields. The length and the checksum each cover all that follows them.
	kafkaLengthEnd, kafkaChecksumAt, kafkaChecksumEnd = 12, 17, 21
	kafkaFirstTimeAt, kafkaLastTimeAt                 = 27, 35
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Kafka is Produce requests with acks=all, each with one batch for one partition. The records have no key,
// headers, compression or producer id, which leaves the server the least to do.
type Kafka struct {
	Topic               string
	Partitions, Records int

	batchAt int
}

// Size implements BatchWire.
func (w *Kafka) Size() int { return w.Records }

// Frame implements Wire.
func (w *Kafka) Frame(slot int, body []byte) (frame []byte, bodyAt int) {
	frame, bodiesAt := w.Batch(slot, [][]byte{body})
	return frame, bodiesAt[0]
}

// Batch implements BatchWire.
func (w *Kafka) Batch(slot int, bodies [][]byte) (frame []byte, bodiesAt []int) {
	batch := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: int32(len(bodies)), LastOffsetDelta: int32(len(bodies) - 1),
	}
	for i, body := range bodies {
		record := kmsg.Record{OffsetDelta: int32(i), Value: body}
		record.Length = int32(len(record.AppendTo(nil)) - 1) // A length of 0 takes one byte.
		batch.Records = record.AppendTo(batch.Records)
		bodiesAt = append(bodiesAt, len(batch.Records)-1-len(body)) // The count of headers follows.
	}
	batch.Length = int32(len(batch.AppendTo(nil)) - kafkaLengthEnd)
	encoded := batch.AppendTo(nil)
	frame = kmsg.NewRequestFormatter().AppendRequest(nil, &kmsg.ProduceRequest{
		Version: produceVersion, Acks: -1, TimeoutMillis: int32(drainTimeout.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{{
			Topic: w.Topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: int32(slot % w.Partitions), Records: encoded}},
		}},
	}, 0)
	w.batchAt = len(frame) - len(encoded)
	for i := range bodiesAt {
		bodiesAt[i] += len(frame) - len(batch.Records)
	}
	return frame, bodiesAt
}

// Stamp implements Wire.
func (w *Kafka) Stamp(frame []byte, seq int64, now time.Time) {
	binary.BigEndian.PutUint32(frame[kafkaCorrelationAt:], uint32(seq))
	batch := frame[w.batchAt : 4+binary.BigEndian.Uint32(frame)]
	binary.BigEndian.PutUint64(batch[kafkaFirstTimeAt:], uint64(now.UnixMilli()))
	binary.BigEndian.PutUint64(batch[kafkaLastTimeAt:], uint64(now.UnixMilli()))
	binary.BigEndian.PutUint32(batch[kafkaChecksumAt:], crc32.Checksum(batch[kafkaChecksumEnd:], castagnoli))
}

// Parse implements Wire. Only error code 0 confirms a send.
func (w *Kafka) Parse(input []byte, _ io.Writer) (Reply, int, error) {
	if len(input) < 8 {
		return Reply{}, 0, nil
	}
	used := 4 + int(binary.BigEndian.Uint32(input))
	if len(input) < used {
		return Reply{}, 0, nil
	}
	response := kmsg.ProduceResponse{Version: produceVersion}
	if used < 8 || response.ReadFrom(input[8:used]) != nil || len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return Reply{}, 0, fmt.Errorf("not the reply to a Produce for one partition: %x", input[:used])
	}
	reply := Reply{Outcome: Confirmed, Seq: int64(binary.BigEndian.Uint32(input[4:]))}
	if code := response.Topics[0].Partitions[0].ErrorCode; code != 0 {
		reply.Outcome, reply.Text = Refused, fmt.Appendf(nil, "error code %d", code)
	}
	return reply, used, nil
}
