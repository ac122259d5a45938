package client

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// maxInflatedBytes bounds what one compressed body may grow to.
const maxInflatedBytes = 64 << 20

// Message is what a Producer sends. It is copied, so the caller keeps its memory.
type Message struct {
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
}

// properties returns m's properties in wire form, once m is known to be valid.
func (m *Message) properties(id string) (wire.Properties, error) {
	switch {
	case len(m.Body) == 0:
		return nil, errors.New("the body is empty, and a message needs at least one byte")
	case len(m.Body) > wire.MaxBodyBytes:
		return nil, fmt.Errorf("the body has %d bytes, and the limit is %d", len(m.Body), wire.MaxBodyBytes)
	case slices.ContainsFunc(m.Keys, func(key string) bool { return strings.Contains(key, " ") }):
		return nil, errors.New("a key contains a space, which is what separates keys")
	}

	var err error
	p := wire.AppendProperty(make(wire.Properties, 0, 64), wire.PropertyUniqueKey, id)
	add := func(name, value string) {
		if strings.ContainsAny(name, wire.PropertySeparators) || strings.ContainsAny(value, wire.PropertySeparators) {
			err = fmt.Errorf("the property %q contains the byte 0x01 or 0x02, which the protocol cannot carry", name)
		}
		if value != "" {
			p = wire.AppendProperty(p, name, value)
		}
	}
	for name, value := range m.Properties {
		add(name, value)
	}
	add(wire.PropertyTags, m.Tag)
	add(wire.PropertyKeys, strings.Join(m.Keys, " "))
	if len(p) > wire.MaxPropertiesBytes {
		return nil, fmt.Errorf("the tag, keys and properties have %d bytes, and the limit is %d", len(p), wire.MaxPropertiesBytes)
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
	return false
}

// Receipt confirms that a message is stored.
type Receipt struct {
	// ID is what consumers see. A message that had to be sent again may be stored
	// twice, under the same ID.
	ID     string
	Queue  Queue
	Offset int64
}

// Delivery is a message that a Reader returns. The caller may keep it.
type Delivery struct {
	Queue  Queue
	Offset int64
	Stored time.Time

	body       []byte
	sysFlag    wire.SysFlag
	properties wire.Properties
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

// ID returns the ID that the producer gave the message.
func (d *Delivery) ID() string { return d.Property(wire.PropertyUniqueKey) }

// Tag returns the message's tag, or "".
func (d *Delivery) Tag() string { return d.Property(wire.PropertyTags) }

// Keys returns the message's keys.
func (d *Delivery) Keys() []string { return strings.Fields(d.Property(wire.PropertyKeys)) }
