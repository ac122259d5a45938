package remoting

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"
)

// Route is a topic's place on its one broker.
type Route struct {
	BrokerName string `json:"brokerName"`
	Queues     int    `json:"writeQueueNums"`
}

// LookUp asks a name server for a topic's route.
func LookUp(nameServer, topic string) (Route, error) {
	conn, err := Dial(nameServer)
	if err != nil {
		return Route{}, err
	}
	defer conn.Close()
	reply, err := conn.Call(GetRoute, Fields{"topic": topic}, nil)
	if err != nil {
		return Route{}, err
	}
	var body struct {
		Routes []Route `json:"queueDatas"`
	}
	if err := json.Unmarshal(reply.Body, &body); err != nil {
		return Route{}, err
	}
	if len(body.Routes) != 1 {
		return Route{}, fmt.Errorf("want a route to one broker, got %s", reply.Body)
	}
	return body.Routes[0], nil
}

// SendFields returns the fields of a send to queue 0 that creates a missing topic.
func SendFields(topic string) Fields {
	return Fields{
		"producerGroup": "probe", "topic": topic, "defaultTopic": "TBW102", "defaultTopicQueueNums": "4",
		"queueId": "0", "sysFlag": "0", "flag": "0", "bornTimestamp": strconv.FormatInt(time.Now().UnixMilli(), 10),
	}
}

// MaxOffset returns the offset that a queue's next message will get.
func (c *Conn) MaxOffset(topic string, queue int) (int64, error) {
	return c.offset(GetMaxOffset, Fields{"topic": topic, "queueId": strconv.Itoa(queue)})
}

// CommittedOffset returns a group's offset in a queue, or 0 if it has none.
func (c *Conn) CommittedOffset(group, topic string, queue int) (int64, error) {
	offset, err := c.offset(QueryOffset, Fields{"consumerGroup": group, "topic": topic, "queueId": strconv.Itoa(queue)})
	if refusal, ok := errors.AsType[*RefusalError](err); ok && refusal.Code == QueryNotFound {
		return 0, nil
	}
	return offset, err
}

func (c *Conn) offset(code int, fields Fields) (int64, error) {
	reply, err := c.Call(code, fields, nil)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(reply.Fields["offset"], 10, 64)
}

// OffsetAt returns the offset of a queue's first message stored at or after a time.
func (c *Conn) OffsetAt(topic string, queue int, at time.Time) (int64, error) {
	return c.offset(SearchOffset, Fields{"topic": topic, "queueId": strconv.Itoa(queue), "timestamp": strconv.FormatInt(at.UnixMilli(), 10)})
}

// Pull asks for one message that matches a tag expression, and lets the broker wait for it.
func (c *Conn) Pull(topic string, queue int, offset int64, tags string, wait time.Duration) (Command, error) {
	const mayWait, ownSubscription = 0x2, 0x4
	return c.Call(PullMessage, Fields{
		"consumerGroup": "probe", "topic": topic, "queueId": strconv.Itoa(queue),
		"queueOffset": strconv.FormatInt(offset, 10), "maxMsgNums": "1", "commitOffset": "0",
		"subscription": tags, "expressionType": "TAG", "subVersion": "0",
		"sysFlag": strconv.Itoa(mayWait | ownSubscription), "suspendTimeoutMillis": strconv.FormatInt(wait.Milliseconds(), 10),
	}, nil)
}

// Body pulls one message from a broker on IPv4 and returns its body as stored.
func (c *Conn) Body(topic string, queue int, offset int64) ([]byte, error) {
	const bodyLengthAt = 84
	reply, err := c.Pull(topic, queue, offset, "*", 0)
	if err != nil {
		return nil, err
	}
	if record := reply.Body; len(record) >= bodyLengthAt+4 {
		rest := record[bodyLengthAt+4:]
		if length := int(binary.BigEndian.Uint32(record[bodyLengthAt:])); length <= len(rest) {
			return rest[:length], nil
		}
	}
	return nil, fmt.Errorf("the record of %d bytes is cut short", len(reply.Body))
}
