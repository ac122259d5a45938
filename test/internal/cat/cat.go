// Package cat writes message trees as CAT's clients do.
package cat

import (
	"encoding/binary"
	"fmt"
	"time"
)

// Success is the only status that CAT does not count as a failure.
const Success = "0"

// Tree is one message tree.
type Tree struct {
	Domain string
	// Index tells apart the ids of a domain's trees within an hour.
	Index int
	// At is the time of every node.
	At   time.Time
	Root Node
}

// Node is a Transaction, an Event, a Metric or a Heartbeat.
type Node interface {
	appendTo(frame []byte, at time.Time) []byte
}

// Transaction is a timed call.
type Transaction struct {
	Type, Name, Status, Data string
	Duration                 time.Duration
	Children                 []Node
}

// Event is something that happened.
type Event struct {
	Type, Name, Status, Data string
}

// Metric is one value of a business metric.
type Metric struct {
	Name  string
	Value float64
}

// Heartbeat is a status with one reading.
type Heartbeat struct {
	Extension, Reading string
	Value              float64
}

// The sender of every tree, from the range that is reserved for documentation.
const (
	senderIP    = "192.0.2.1"
	senderIPHex = "c0000201"
)

// ID returns the tree's message id.
func (t Tree) ID() string {
	return fmt.Sprintf("%s-%s-%d-%d", t.Domain, senderIPHex, t.At.Unix()/3600, t.Index)
}

// Frame returns the tree in the NT1 format, ready for the CAT port:
//
//	length u32 | "NT1" | domain host ip threadGroup threadID thread id parentID rootID token | root
//	transaction: 't' ms type name | children | 'T' status data µs
//	event:       'E' ms type name status data, or with 'M' or 'H'
//
// Numbers are varints, and a string is a varint length and its bytes.
func (t Tree) Frame() []byte {
	frame := append(make([]byte, 4), "NT1"...)
	frame = appendStrings(frame, t.Domain, "test-host", senderIP, "main", "1", "main", t.ID(), "", "", "")
	frame = t.Root.appendTo(frame, t.At)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}

func (t Transaction) appendTo(frame []byte, at time.Time) []byte {
	frame = binary.AppendUvarint(append(frame, 't'), uint64(at.UnixMilli()))
	frame = appendStrings(frame, t.Type, t.Name)
	for _, child := range t.Children {
		frame = child.appendTo(frame, at)
	}
	frame = appendStrings(append(frame, 'T'), t.Status, t.Data)
	return binary.AppendUvarint(frame, uint64(t.Duration.Microseconds()))
}

func (e Event) appendTo(frame []byte, at time.Time) []byte { return e.appendAs('E', frame, at) }

func (m Metric) appendTo(frame []byte, at time.Time) []byte {
	return Event{Name: m.Name, Status: "S", Data: fmt.Sprint(m.Value)}.appendAs('M', frame, at)
}

func (h Heartbeat) appendTo(frame []byte, at time.Time) []byte {
	data := fmt.Sprintf(`<status><extension id=%q><extensionDetail id=%q value="%v"/></extension></status>`, h.Extension, h.Reading, h.Value)
	return Event{Type: "Heartbeat", Name: senderIP, Status: Success, Data: data}.appendAs('H', frame, at)
}

func (e Event) appendAs(tag byte, frame []byte, at time.Time) []byte {
	frame = binary.AppendUvarint(append(frame, tag), uint64(at.UnixMilli()))
	return appendStrings(frame, e.Type, e.Name, e.Status, e.Data)
}

func appendStrings(frame []byte, texts ...string) []byte {
	for _, text := range texts {
		frame = append(binary.AppendUvarint(frame, uint64(len(text))), text...)
	}
	return frame
}
