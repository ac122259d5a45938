package client

import (
	"cmp"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/names"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// maxInflatedBytes bounds what one compressed body may grow to.
const maxInflatedBytes = 64 << 20

// Delivery is a message as it is received. The caller may keep it, which keeps up to 1 MiB of its neighbours too.
type Delivery struct {
	// Topic is where the message was first sent. It is not the Queue's for a dead letter, or one that was sent again.
	Topic  string
	Queue  Queue
	Offset int64
	// Sent is by the producer's clock, and Stored by the server's.
	Sent, Stored time.Time
	// Failures counts the earlier deliveries to the group that failed, or were never answered.
	Failures int

	body       []byte
	sysFlag    wire.SysFlag
	properties wire.Properties
}

// deliveries returns views of the records that q's broker group has sent from q's topic.
// Those that were first sent to topic bear its name as the caller writes it.
func deliveries(q Queue, topic string, records []byte) (batch []Delivery, err error) {
	copies, stored := strings.HasPrefix(q.Topic, "%"), names.Canonical(topic)
	for len(records) > 0 {
		var record wire.Record
		before := len(records)
		if records, err = record.Decode(records); err != nil {
			return nil, err
		}
		if batch == nil { // The rest are likely to be of the same size.
			batch = make([]Delivery, 0, min(before/(before-len(records))+1, pullMessages))
		}
		q.ID = record.QueueID
		d := Delivery{
			Topic: cmp.Or(topic, q.Topic), Queue: q, Offset: record.QueueOffset, Failures: int(record.ReconsumeTimes),
			Sent: time.UnixMilli(record.BornMillis), Stored: time.UnixMilli(record.StoreMillis),
			body: record.Body[:len(record.Body):len(record.Body)], sysFlag: record.SysFlag, properties: record.Properties,
		}
		if copies {
			if origin := d.Property(wire.PropertyRetryTopic); origin != "" && origin != stored {
				d.Topic = origin
			}
		}
		batch = append(batch, d)
	}
	return batch, nil
}

// Body returns the body, decompressed if its producer compressed it. If that fails,
// it returns the stored bytes along with the error.
func (d *Delivery) Body() ([]byte, error) {
	body, err := wire.Decompress(d.body, d.sysFlag, maxInflatedBytes)
	if err != nil {
		return d.body, err
	}
	return body, nil
}

// Property returns the value under name, or "".
func (d *Delivery) Property(name string) string { return string(d.properties.Get(name)) }

// Properties returns a copy of all properties, with those that hold the ID, tag and keys.
func (d *Delivery) Properties() map[string]string {
	all := make(map[string]string)
	for name, value := range d.properties.All() {
		all[string(name)] = string(value)
	}
	return all
}

// ID returns the ID that the producer gave the message.
func (d *Delivery) ID() string { return d.Property(wire.PropertyUniqueKey) }

// Tag returns the message's tag, or "".
func (d *Delivery) Tag() string { return d.Property(wire.PropertyTags) }

// Keys returns the message's keys.
func (d *Delivery) Keys() []string { return strings.Fields(d.Property(wire.PropertyKeys)) }

// Place is where a message is stored.
type Place struct {
	Queue  Queue
	Offset int64
}

// Place returns where d is stored.
func (d *Delivery) Place() Place { return Place{d.Queue, d.Offset} }
