package load

import (
	"bytes"
	"fmt"
	"io"
	"time"
)

// inbox starts each reply subject. It is shorter than those of NATS's own clients.
const inbox = "_INBOX.bench."

// JetStreamHello opens a connection for the JetStream wire.
const JetStreamHello = `CONNECT {"verbose":false,"pedantic":false,"protocol":1}` + "\r\nSUB " + inbox + "* 1\r\n"

var (
	ackPrefix = []byte("MSG " + inbox)
	errorKey  = []byte(`"error":`)
	seqKey    = []byte(`"seq":`)
)

// JetStream is publishes to a stream's subject, each awaiting its acknowledgement:
//
//	PUB subject inbox.id length CRLF body CRLF
//	MSG inbox.id subscription length CRLF {"stream":"s","seq":7} CRLF
type JetStream struct {
	Subject string
}

// Frame implements Wire.
func (w JetStream) Frame(_ int, body []byte) (frame []byte, bodyAt int) {
	frame = fmt.Appendf(nil, "PUB %s %s%d %d\r\n", w.Subject, inbox, firstID, len(body))
	return append(append(frame, body...), "\r\n"...), len(frame)
}

// Stamp implements Wire.
func (w JetStream) Stamp(frame []byte, seq int64, _ time.Time) {
	putDecimal(frame[len("PUB ")+len(w.Subject)+len(" "+inbox):][:idDigits], firstID+seq)
}

// Parse implements Wire. Only an acknowledgement with a stream sequence number
// and no error confirms a send.
func (JetStream) Parse(input []byte, conn io.Writer) (Reply, int, error) {
	lineBytes := bytes.IndexByte(input, '\n') + 1
	if lineBytes == 0 {
		return Reply{}, 0, nil
	}
	line := input[:lineBytes]
	if !bytes.HasPrefix(line, ackPrefix) {
		return Reply{}, lineBytes, control(line, conn)
	}
	length := leadingDecimal(line[bytes.LastIndexByte(line, ' ')+1:])
	if length < 0 {
		return Reply{}, 0, fmt.Errorf("no length in %q", line)
	}
	used := lineBytes + int(length) + len("\r\n")
	if len(input) < used {
		return Reply{}, 0, nil
	}
	ack, seq := input[lineBytes:][:length], leadingDecimal(line[len(ackPrefix):])-firstID
	if bytes.Contains(ack, errorKey) || numberAfter(ack, seqKey) < 1 {
		return Reply{Outcome: Refused, Seq: seq, Text: ack}, used, nil
	}
	return Reply{Outcome: Confirmed, Seq: seq}, used, nil
}

func control(line []byte, conn io.Writer) error {
	switch {
	case bytes.HasPrefix(line, []byte("PING")):
		_, err := io.WriteString(conn, "PONG\r\n")
		return err
	case bytes.HasPrefix(line, []byte("INFO")):
		return nil
	default:
		return fmt.Errorf("the server said %q", line)
	}
}
