package client

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// maxPropertiesBytes is the server's limit. It refuses a whole batch for one message that is over it.
const maxPropertiesBytes = wire.MaxPropertiesBytes - 512

// Message is what a Producer sends. It is copied, so the caller keeps its memory.
type Message struct {
	// Topic may be written as a QMQ subject: in any name, a dot stands for a vertical bar.
	Topic string
	// Body is from 1 byte to 4 MiB.
	Body []byte
	// Tag is what consumers filter by.
	Tag string
	// Keys are the application's names for the message. They contain no spaces.
	Keys       []string
	Properties map[string]string
	// OrderKey sends all messages that share it to one queue, where they keep
	// their order. Without it, messages take the topic's queues in turn.
	OrderKey string
	// Delay holds the message back for that long after it reaches the server, and DeliverAt
	// until that time on the server's clock. Set at most one, to at most two years ahead.
	Delay     time.Duration
	DeliverAt time.Time
}

// appendProperties appends m's properties in wire form, once m is known to be valid.
func (m *Message) appendProperties(p wire.Properties, id []byte) (_ wire.Properties, err error) {
	switch {
	case len(m.Body) == 0:
		return nil, errors.New("the body is empty, and a message needs at least one byte")
	case len(m.Body) > wire.MaxBodyBytes:
		return nil, fmt.Errorf("the body has %d bytes, and the limit is %d", len(m.Body), wire.MaxBodyBytes)
	case slices.ContainsFunc(m.Keys, func(key string) bool { return strings.Contains(key, " ") }):
		return nil, errors.New("a key contains a space, which is what separates keys")
	case m.Delay != 0 && !m.DeliverAt.IsZero():
		return nil, errors.New("both Delay and DeliverAt are set")
	}

	add := func(name, value string) {
		if strings.ContainsAny(name, wire.PropertySeparators) || strings.ContainsAny(value, wire.PropertySeparators) {
			err = fmt.Errorf("the property %q contains the byte 0x01 or 0x02, which the protocol cannot carry", name)
		}
		p = wire.AppendProperty(p, name, value)
	}
	for name, value := range m.Properties {
		if value != "" {
			add(name, value)
		}
	}
	// Of repeated names the last counts, so these replace any that were copied from a Delivery.
	p = wire.AppendProperty(p, wire.PropertyUniqueKey, id)
	if m.Tag != "" {
		add(wire.PropertyTags, m.Tag)
	}
	if len(m.Keys) > 0 {
		add(wire.PropertyKeys, strings.Join(m.Keys, " "))
	}
	// Both are rounded up, so that nothing is delivered early.
	if m.Delay > 0 {
		add(wire.PropertyDelayMillis, strconv.FormatInt((m.Delay-1).Milliseconds()+1, 10))
	} else if !m.DeliverAt.IsZero() {
		add(wire.PropertyDeliverMillis, strconv.FormatInt(m.DeliverAt.Add(time.Millisecond-1).UnixMilli(), 10))
	}
	if len(p) > maxPropertiesBytes {
		return nil, fmt.Errorf("the tag, keys and properties have %d bytes, and the limit is %d", len(p), maxPropertiesBytes)
	}
	return p, err
}

// delayed reports whether m asks for later delivery, which a batch cannot.
func (m *Message) delayed() bool {
	for name := range m.Properties {
		switch name {
		case wire.PropertyDelayLevel, wire.PropertyDelaySeconds, wire.PropertyDelayMillis, wire.PropertyDeliverMillis:
			return true
		}
	}
	return m.Delay > 0 || !m.DeliverAt.IsZero()
}

// messageID is a producer's random prefix and the message's number, in hex.
type messageID [32]byte

func newMessageID(prefix, number uint64) (id messageID) {
	const digits = "0123456789ABCDEF"
	var raw [16]byte
	binary.BigEndian.PutUint64(raw[:], prefix)
	binary.BigEndian.PutUint64(raw[8:], number)
	for i, b := range raw {
		id[2*i], id[2*i+1] = digits[b>>4], digits[b&0xF]
	}
	return id
}

// NoOffset is in the Receipt of a one-way message, and of a delayed one, which gets its offset when it is due.
const NoOffset = -1

// Receipt confirms that a message is stored.
type Receipt struct {
	// ID is what consumers see. A message that had to be sent again may be stored
	// twice, under the same ID.
	ID     string
	Queue  Queue
	Offset int64
}
