package wire

import "github.com/millrace/millrace/dataplane/protocol/remoting"

// Request codes of Millrace's own, which its Go client uses.
const (
	// ListDeadLetters takes consumerGroup, offset, maxMsgNums and, for QMQ's dead letters, subject.
	// It gives topic, maxOffset and records, of which there are none after the last page.
	ListDeadLetters remoting.Code = 30001
	// ResendDeadLetters takes consumerGroup, subject and a body of offsets. It gives moved, a count.
	ResendDeadLetters remoting.Code = 30002
	// EndPops has the connection's waiting pops answered at once.
	EndPops remoting.Code = 30003
)

// PausedField marks the refusal of a pop that is an administrator's doing, and not for lack of a right.
const PausedField = "paused"

// MaxResent bounds the offsets of one ResendDeadLetters.
const MaxResent = 4096

// EncodeOffsets returns the body of a ResendDeadLetters, a JSON array.
func EncodeOffsets(offsets []int64) []byte { return marshal(offsets) }

// DecodeOffsets reads the body of a ResendDeadLetters.
func DecodeOffsets(body []byte) ([]int64, error) { return unmarshal[[]int64](body, "list of offsets") }
