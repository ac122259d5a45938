package load

import (
	"bytes"
	"fmt"
)

// Fetches is a JetStream pull consumer that acks each message, on a connection that has had JetStreamHello.
// Like NATS's own clients it asks for more once half of its window is used, and awaits no reply to an ack.
//
//	PUB $JS.API.CONSUMER.MSG.NEXT.stream.consumer inbox length CRLF {"batch":500} CRLF
//	MSG subject subscription ackSubject length CRLF body CRLF
//	PUB ackSubject 4 CRLF +ACK CRLF
type Fetches struct {
	Stream, Consumer string
	// Window is the most messages that are asked for and not received.
	Window int64
}

// Begin implements Source.
func (f Fetches) Begin(d *Drain) {
	batch := min(f.Window, d.Messages-d.received) - d.awaited
	if batch > 0 && d.wanting() && d.awaited <= f.Window/2 {
		request := fmt.Sprintf(`{"batch":%d}`, batch)
		d.out = fmt.Appendf(d.out, "PUB $JS.API.CONSUMER.MSG.NEXT.%s.%s %sfetch %d\r\n%s\r\n", f.Stream, f.Consumer, inbox, len(request), request)
		d.awaited += batch
	}
}

// Take implements Source.
func (f Fetches) Take(input []byte, d *Drain) (int, error) {
	lineBytes := bytes.IndexByte(input, '\n') + 1
	if lineBytes == 0 {
		return 0, nil
	}
	line := input[:lineBytes]
	if !bytes.HasPrefix(line, []byte("MSG ")) {
		out := bytes.NewBuffer(d.out)
		err := control(line, out)
		d.out = out.Bytes()
		return lineBytes, err
	}
	lengthAt := bytes.LastIndexByte(line, ' ') + 1
	length, ackSubject := leadingDecimal(line[lengthAt:]), line[bytes.LastIndexByte(line[:lengthAt-1], ' ')+1:lengthAt]
	if length < 0 || !bytes.HasPrefix(ackSubject, []byte("$JS.ACK.")) {
		return 0, fmt.Errorf("a fetch got %q", line)
	}
	used := lineBytes + int(length) + len("\r\n")
	if len(input) < used {
		return 0, nil
	}
	d.awaited--
	d.out = append(append(append(d.out, "PUB "...), ackSubject...), "4\r\n+ACK\r\n"...)
	err := d.receive(input[lineBytes:][:length])
	f.Begin(d)
	return used, err
}
