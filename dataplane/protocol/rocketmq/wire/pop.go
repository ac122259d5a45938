package wire

import (
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
)

// The requests of POP, in which the broker leases messages to any consumer of a group.
const (
	QueryAssignment       remoting.Code = 400
	SetMessageRequestMode remoting.Code = 401
	PopMessage            remoting.Code = 200050
	AckMessage            remoting.Code = 200051
	ChangeInvisibleTime   remoting.Code = 200053
	BatchAckMessage       remoting.Code = 200151
)

// Its results.
const (
	NoMessage      remoting.Result = 208
	PollingFull    remoting.Result = 209
	PollingTimeout remoting.Result = 210
)

// The values of initMode, which says where a new group begins.
const (
	PopFromStart = 0
	PopFromEnd   = 1
	// PopFromVeryEnd is Millrace's own. Unlike PopFromEnd, it does not read a young queue from its start.
	PopFromVeryEnd = 2
)

// PopReceipt is the extraInfo field of an ack.
//
//	startOffset popTime invisibleTime reviveQid retry brokerName queueId offset
type PopReceipt string

// NewPopReceipt returns the receipt of a message that was popped at a time.
func NewPopReceipt(brokerName string, queue int, offset, popMillis, invisibleMillis int64) PopReceipt {
	return PopReceipt(fmt.Sprintf("%d %d %d 0 0 %s %d %d", offset, popMillis, invisibleMillis, brokerName, queue, offset))
}

// PopTime returns the only part that the other fields of a request do not repeat.
func (r PopReceipt) PopTime() (int64, error) {
	_, rest, _ := strings.Cut(string(r), " ")
	field, _, _ := strings.Cut(rest, " ")
	millis, err := strconv.ParseInt(field, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("extraInfo %.80q is not the receipt of a popped message", r)
	}
	return millis, nil
}

// BatchAcks is the body of a BatchAckMessage.
type BatchAcks struct {
	BrokerName string     `json:"brokerName"`
	Acks       []BatchAck `json:"acks"`
}

// BatchAck confirms messages of one queue.
type BatchAck struct {
	Group       string `json:"c"`
	Topic       string `json:"t"`
	Queue       int    `json:"q"`
	StartOffset int64  `json:"so"`
	// Bits has bit i set, the least significant first, for the message at StartOffset + i.
	Bits []byte `json:"b"`
}

// Add sets the bit of an offset, which must not be before StartOffset.
func (a *BatchAck) Add(offset int64) {
	bit := int(offset - a.StartOffset)
	a.Bits = append(a.Bits, make([]byte, max(bit/8+1-len(a.Bits), 0))...)
	a.Bits[bit/8] |= 1 << (bit % 8)
}

// Offsets yields those whose bits are set.
func (a *BatchAck) Offsets() iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for bit := range 8 * len(a.Bits) {
			if a.Bits[bit/8]&(1<<(bit%8)) != 0 && !yield(a.StartOffset+int64(bit)) {
				return
			}
		}
	}
}

// The ways in which a consumer that leaves balancing to the broker is told to fetch.
const (
	ModePull = "PULL"
	ModePop  = "POP"
)

// AssignmentQuery is the body of a QueryAssignment, and with Mode that of a SetMessageRequestMode.
type AssignmentQuery struct {
	Topic        string `json:"topic"`
	Group        string `json:"consumerGroup"`
	ClientID     string `json:"clientId"`
	Strategy     string `json:"strategyName"`
	MessageModel string `json:"messageModel"`
	Mode         string `json:"mode"`
}

// Assignments answers an AssignmentQuery. With a nil list the consumer keeps what it has.
type Assignments struct {
	List []Assignment `json:"messageQueueAssignments"`
}

// Assignment is one queue, or with id -1 any queue of a broker.
type Assignment struct {
	Queue MessageQueue `json:"messageQueue"`
	Mode  string       `json:"mode"`
}
