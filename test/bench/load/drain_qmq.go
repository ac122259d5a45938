package load

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// The requests of QMQ's consumers, and the status of a pull that found nothing.
const (
	qmqPull      = 11
	qmqAck       = 12
	qmqNoMessage = 4
)

// QMQPulls is QMQ's consumers, each with one pull under way. They ack each answer as a range, as Java client 1.1.43 does.
// A new group begins at the end of its subject, so one Drain of no messages must precede the backlog.
type QMQPulls struct {
	Group
	Consumers int
	// Tag, if set, is the only one wanted.
	Tag string

	// names has each consumer as requests begin with it, and last the sequence of its latest message.
	names [][]byte
	last  []int64
}

// Begin implements Source.
func (p *QMQPulls) Begin(d *Drain) {
	for consumer := range p.Consumers {
		p.names, p.last = append(p.names, appendTexts(nil, p.Topic, p.Name, fmt.Sprint("bench-", consumer))), append(p.last, -1)
		p.pull(d, consumer)
	}
}

func (p *QMQPulls) pull(d *Drain, consumer int) {
	const noBroadcastNorFilters, noBroadcastButOneTag = "\x00\x00\x00\x00\x00", "\x00\x00\x00\x00\x01\x00\x01\x00\x01\x01"
	start := p.begin(d, qmqPull, consumer)
	d.out = appendLongs(binary.BigEndian.AppendUint32(d.out, uint32(p.Batch)), -1, -1, p.last[consumer], 0)
	if p.Tag == "" {
		p.end(d, start, noBroadcastNorFilters)
	} else {
		p.end(d, start, string(appendTexts([]byte(noBroadcastButOneTag), p.Tag)))
	}
}

func (p *QMQPulls) begin(d *Drain, code uint16, consumer int) (start int) {
	start = len(d.out)
	d.out = append(binary.BigEndian.AppendUint16(append(d.out, "LEN_\x00\x12\xde\xc1\x0a\xde"...), code), 0, 9)
	d.out = append(binary.BigEndian.AppendUint32(d.out, uint32(consumer)), 0, 0, 0, 0)
	d.out = append(binary.BigEndian.AppendUint16(d.out, code), p.names[consumer]...)
	return start
}

func (*QMQPulls) end(d *Drain, start int, trailer string) {
	d.out = append(d.out, trailer...)
	binary.BigEndian.PutUint32(d.out[start:], uint32(len(d.out)-start-4))
	d.awaited++
}

func appendLongs(dst []byte, values ...int64) []byte {
	for _, value := range values {
		dst = binary.BigEndian.AppendUint64(dst, uint64(value))
	}
	return dst
}

// Take implements Source.
func (p *QMQPulls) Take(input []byte, d *Drain) (used int, err error) {
	if len(input) < qmqBodyAt {
		return 0, nil
	}
	if used = 4 + int(binary.BigEndian.Uint32(input)); len(input) < used {
		return 0, nil
	}
	d.awaited--
	status, request := binary.BigEndian.Uint16(input[qmqStatusAt:]), binary.BigEndian.Uint16(input[qmqBodyAt-2:])
	switch consumer := int(binary.BigEndian.Uint32(input[qmqOpaqueAt:])); {
	case used < qmqBodyAt || consumer >= p.Consumers || status != 0 && status != qmqNoMessage:
		return 0, fmt.Errorf("a pull or an ack got %x", input[:qmqBodyAt])
	case request == qmqPull:
		if status == 0 {
			err = p.receive(input[qmqBodyAt:used], consumer, d)
		}
		if d.wanting() {
			p.pull(d, consumer)
		}
	}
	return used, err
}

// receive reads
//
//	sequence i64 | -1 i64 | (flags i8 | created i64 | due i64 | subject | id | [count i8 | tag...] | length i32 | pairs)...
func (p *QMQPulls) receive(delivery []byte, consumer int, d *Drain) error {
	const tagged = 4
	r := qmqReader{rest: delivery}
	first := int64(r.number(8))
	if r.take(8); first != p.last[consumer]+1 {
		return fmt.Errorf("a consumer that had got to sequence %d is given %d", p.last[consumer], first)
	}
	for ; len(r.rest) > 0; p.last[consumer]++ {
		flags := r.number(1)
		_, _, _ = r.take(16), r.text(), r.text()
		if flags&tagged != 0 {
			for range r.number(1) {
				r.text()
			}
		}
		pairs := qmqReader{rest: r.take(r.number(4))}
		for len(pairs.rest) > 0 {
			if key, value := pairs.text(), pairs.text(); string(key) == "body" {
				if err := d.receive(value); err != nil {
					return err
				}
			}
		}
		if r.short || pairs.short {
			return errors.New("a message is cut short")
		}
	}
	start := p.begin(d, qmqAck, consumer)
	d.out = appendLongs(d.out, first, p.last[consumer])
	p.end(d, start, "\x00")
	return nil
}

// qmqReader sets short, and gives nothing more, once a field has run past the end.
type qmqReader struct {
	rest  []byte
	short bool
}

func (r *qmqReader) take(n int) (field []byte) {
	if n > len(r.rest) {
		r.rest, r.short = nil, true
		return nil
	}
	field, r.rest = r.rest[:n], r.rest[n:]
	return field
}

func (r *qmqReader) number(bytes int) (n int) {
	for _, b := range r.take(bytes) {
		n = n<<8 | int(b)
	}
	return n
}

func (r *qmqReader) text() []byte { return r.take(r.number(2)) }
