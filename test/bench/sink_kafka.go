package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/test/bench/load"
)

const (
	// kafkaPartitions is as many as the other servers give a topic queues.
	kafkaPartitions = 4
	kafkaTimeout    = 30 * time.Second
)

// overKafka sends batches of size records.
func overKafka(size int) func(*turn) sink {
	return func(t *turn) sink { return kafkaSink{t, size} }
}

type kafkaSink struct {
	*turn
	size int
}

func (k kafkaSink) connect(ctx context.Context) (net.Conn, load.Wire, error) {
	created := kmsg.CreateTopicsResponse{Version: 4}
	err := k.askKafka(&kmsg.CreateTopicsRequest{
		Version: created.Version, TimeoutMillis: int32(kafkaTimeout.Milliseconds()),
		Topics: []kmsg.CreateTopicsRequestTopic{{Topic: k.topic, NumPartitions: kafkaPartitions, ReplicationFactor: 1}},
	}, &created)
	if err == nil {
		err = kafkaError(created.Topics[0].ErrorCode)
	}
	for partition := int32(0); partition < kafkaPartitions && err == nil; partition++ {
		err = k.await(ctx, func() error {
			_, err := k.end(partition)
			return err
		})
	}
	if err != nil {
		return nil, nil, fmt.Errorf("create the topic: %w", err)
	}
	conn, err := net.Dial("tcp", k.host+kafkaPort)
	return conn, &load.Kafka{Topic: k.topic, Partitions: kafkaPartitions, Records: k.size}, err
}

func (k kafkaSink) stored() (count int64, sample [][]byte, err error) {
	for partition := range int32(kafkaPartitions) {
		end, err := k.end(partition)
		if err != nil {
			return 0, nil, err
		}
		count += end
		for _, offset := range spread(0, end-1) {
			body, err := k.firstOfBatch(partition, offset)
			if err != nil {
				return 0, nil, fmt.Errorf("fetch offset %d of partition %d: %w", offset, partition, err)
			}
			sample = append(sample, body)
		}
	}
	return count, sample, nil
}

func (k kafkaSink) end(partition int32) (int64, error) {
	const latest = -1
	response := kmsg.ListOffsetsResponse{Version: 3}
	err := k.askKafka(&kmsg.ListOffsetsRequest{Version: response.Version, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic: k.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: partition, Timestamp: latest}},
	}}}, &response)
	if err != nil {
		return 0, err
	}
	found := response.Topics[0].Partitions[0]
	return found.Offset, kafkaError(found.ErrorCode)
}

// firstOfBatch returns the first body of the batch that holds an offset.
func (k kafkaSink) firstOfBatch(partition int32, offset int64) ([]byte, error) {
	response := kmsg.FetchResponse{Version: 6}
	err := k.askKafka(&kmsg.FetchRequest{Version: response.Version, ReplicaID: -1, MaxBytes: 1, Topics: []kmsg.FetchRequestTopic{{
		Topic: k.topic, Partitions: []kmsg.FetchRequestTopicPartition{{Partition: partition, FetchOffset: offset, PartitionMaxBytes: 1}},
	}}}, &response)
	if err != nil {
		return nil, err
	}
	var batch kmsg.RecordBatch
	var record kmsg.Record
	found := response.Topics[0].Partitions[0]
	err = errors.Join(kafkaError(found.ErrorCode), batch.ReadFrom(found.RecordBatches))
	if err == nil {
		err = record.ReadFrom(batch.Records)
	}
	return record.Value, err
}

func (in *instance) kafkaTopics() (names []string, err error) {
	response := kmsg.MetadataResponse{Version: 8}
	if err := in.askKafka(&kmsg.MetadataRequest{Version: response.Version}, &response); err != nil {
		return nil, err
	}
	if len(response.Brokers) == 0 {
		return nil, errors.New("the broker is still fenced")
	}
	for _, topic := range response.Topics {
		names = append(names, *topic.Topic)
	}
	return names, nil
}

// deleteKafkaTopics returns once their files are gone from the directory logs.
func (in *instance) deleteKafkaTopics(ctx context.Context, logs string) error {
	names, err := in.kafkaTopics()
	if err != nil {
		return err
	}
	response := kmsg.DeleteTopicsResponse{Version: 3}
	request := kmsg.DeleteTopicsRequest{Version: response.Version, TopicNames: names, TimeoutMillis: int32(kafkaTimeout.Milliseconds())}
	if err := in.askKafka(&request, &response); err != nil {
		return err
	}
	return in.await(ctx, func() error {
		for _, name := range names {
			if left, err := filepath.Glob(filepath.Join(logs, name+"-*")); err != nil || len(left) > 0 {
				return errors.Join(err, fmt.Errorf("topic %s is not deleted yet", name))
			}
		}
		return nil
	})
}

// askKafka makes one call, in a version without tagged fields, on a connection of its own.
func (in *instance) askKafka(request kmsg.Request, response kmsg.Response) error {
	conn, err := net.Dial("tcp", in.host+kafkaPort)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(kafkaTimeout)); err != nil {
		return err
	}
	if _, err := conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, request, 0)); err != nil {
		return err
	}
	var header struct{ Length, Correlation uint32 }
	if err := binary.Read(conn, binary.BigEndian, &header); err != nil {
		return err
	}
	body, err := io.ReadAll(io.LimitReader(conn, int64(header.Length)-4))
	if err != nil {
		return err
	}
	return response.ReadFrom(body)
}

func kafkaError(code int16) error {
	if code != 0 {
		return fmt.Errorf("error code %d", code)
	}
	return nil
}
