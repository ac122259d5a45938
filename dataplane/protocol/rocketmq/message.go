package rocketmq

import (
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/protocol/bridge"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// maxPropertiesBytes leaves room in a record for the properties that delivery and retry add.
const maxPropertiesBytes = wire.MaxPropertiesBytes - 512

// codecs is indexed by store.Compression.
var codecs = [...]wire.SysFlag{
	store.Uncompressed: 0,
	store.Zlib:         wire.Compressed | wire.CodecZlib,
	store.LZ4:          wire.Compressed | wire.CodecLZ4,
	store.Zstd:         wire.Compressed | wire.CodecZstd,
}

func compressionOf(flag wire.SysFlag) (store.Compression, error) {
	switch flag &= wire.Compressed | wire.CodecMask; {
	case flag&wire.Compressed == 0:
		return store.Uncompressed, nil
	case flag == wire.Compressed:
		return store.Zlib, nil
	}
	if i := slices.Index(codecs[:], flag); i >= 0 {
		return store.Compression(i), nil
	}
	return 0, remoting.Errorf(wire.MessageIllegal, "sysFlag %#x names an unknown compression", int32(flag))
}

// directives are the properties that tell the broker what to do with a message.
type directives struct {
	transaction                                          bool
	delayLevel, delaySeconds, delayMillis, deliverMillis []byte
	// replyTo is the id of a client that awaits a reply.
	replyTo []byte
}

func isTimerProperty(name string) bool {
	return name == wire.PropertyDelaySeconds || name == wire.PropertyDelayMillis || name == wire.PropertyDeliverMillis
}

// importProperties sets m's id, tags and properties, and fills d. All are views of properties
// and of buf, which is returned longer.
func importProperties(m *store.Message, d *directives, properties wire.Properties, buf []byte) ([]byte, error) {
	if len(properties) > maxPropertiesBytes {
		return buf, remoting.Errorf(wire.MessageIllegal, "the properties have %d bytes, and the limit is %d", len(properties), maxPropertiesBytes)
	}
	var tag []byte
	start := len(buf)
	for name, value := range properties.All() {
		switch string(name) {
		case wire.PropertyUniqueKey:
			m.ID = value
			continue
		case wire.PropertyTags:
			tag = value
			continue
		case wire.PropertyDelayLevel:
			d.delayLevel = value
			continue
		case wire.PropertyWait, wire.PropertyCluster, wire.PropertyRegion, wire.PropertyPopReceipt:
			continue
		case wire.PropertyTransaction:
			d.transaction, _ = strconv.ParseBool(string(value))
			continue
		case wire.PropertyReplyTo:
			d.replyTo = value
		case wire.PropertyDelaySeconds:
			d.delaySeconds = value
		case wire.PropertyDelayMillis:
			d.delayMillis = value
		case wire.PropertyDeliverMillis:
			d.deliverMillis = value
		}
		buf = store.Properties(buf).Append(name, value)
	}
	m.Properties, start = buf[start:len(buf):len(buf)], len(buf)
	if len(tag) > 0 {
		buf = store.Tags(buf).Append(tag)
	}
	m.Tags = buf[start:len(buf):len(buf)]
	return buf, nil
}

func (d *directives) delayed() bool {
	return len(d.delayLevel)+len(d.delaySeconds)+len(d.delayMillis)+len(d.deliverMillis) > 0
}

// dueAt returns the delivery time in Unix milliseconds, or 0 for now.
func (d *directives) dueAt(now time.Time) (int64, error) {
	// Far beyond any delay that the broker takes, and far from overflowing.
	const bits = 50
	number := func(name string, text []byte) (int64, error) {
		n, err := strconv.ParseInt(string(text), 10, bits)
		if err != nil {
			return 0, remoting.Errorf(wire.MessageIllegal, "property %s is %.40q, which is not a usable whole number", name, text)
		}
		return n, nil
	}
	// Rounded up, so that nothing is delivered early.
	from := now.Add(time.Millisecond - 1).UnixMilli()
	if len(d.delayLevel) > 0 {
		if level, err := number(wire.PropertyDelayLevel, d.delayLevel); err != nil || level > 0 {
			return from + wire.Delay(int(level)).Milliseconds(), err
		}
	}
	switch {
	case len(d.delaySeconds) > 0:
		seconds, err := number(wire.PropertyDelaySeconds, d.delaySeconds)
		return from + seconds*1000, err
	case len(d.delayMillis) > 0:
		millis, err := number(wire.PropertyDelayMillis, d.delayMillis)
		return from + millis, err
	case len(d.deliverMillis) > 0:
		return number(wire.PropertyDeliverMillis, d.deliverMillis)
	}
	return 0, nil
}

// exporter writes stored messages as records, reusing its memory.
type exporter struct {
	records, id []byte
	properties  wire.Properties
	// wanted chooses which tag to show, of a message that has several.
	wanted store.Filter
}

// export appends to records, and returns them.
func (x *exporter) export(messages []store.Stored, from store.QueueName, host netip.AddrPort, cluster string) ([]byte, error) {
	topic := []byte(from.Topic)
	for i := range messages {
		if err := x.add(&messages[i], topic, from.Queue, host, cluster); err != nil {
			return nil, err
		}
	}
	return x.records, nil
}

// add appends one record to records.
func (x *exporter) add(m *store.Stored, topic []byte, queue int, host netip.AddrPort, cluster string) (err error) {
	if m.Paired {
		plain := *m
		plain.Message = bridge.ToRocketMQ(m.Message, x.wanted)
		m = &plain
	}
	x.id = bridge.AppendID(x.id[:0], m)
	x.properties = wire.AppendProperty(x.properties[:0], wire.PropertyUniqueKey, x.id)
	for tag := range m.Tags.All() {
		x.properties = wire.AppendProperty(x.properties, wire.PropertyTags, tag)
	}
	for name, value := range m.Properties.All() {
		x.properties = wire.AppendProperty(x.properties, name, value)
	}
	x.properties = wire.AppendProperty(x.properties, wire.PropertyRegion, wire.DefaultRegion)
	x.properties = wire.AppendProperty(x.properties, wire.PropertyCluster, cluster)
	x.records, err = wire.AppendRecord(x.records, &wire.Record{
		Topic: topic, QueueID: int32(queue), QueueOffset: int64(m.Offset), Locator: int64(m.Position),
		Flag: m.Flag, SysFlag: codecs[m.Compression], ReconsumeTimes: m.Failures,
		BornMillis: m.BornAt, BornHost: m.BornHost, StoreMillis: m.StoredAt, StoreHost: host,
		Body: m.Body, Properties: x.properties,
	})
	return err
}
