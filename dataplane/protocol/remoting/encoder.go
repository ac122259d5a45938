package remoting

import (
	"encoding/binary"
	"strconv"

	"github.com/millrace/millrace/dataplane/transport"
)

type text interface{ string | []byte }

// head is the part of a header that precedes the fields.
type head struct {
	code     int32
	language Language
	opaque   int32
	flag     int32
	remark   string
}

// Encoder appends one command to a buffer, without allocating:
//
//	e := remoting.BeginReply(buf, ticket, remoting.Success, "")
//	e.Int("queueOffset", offset)
//	buf = e.End(nil)
//	peer.Queue(buf) // and one peer.Flush after many replies
type Encoder struct {
	buf               []byte
	frameAt, fieldsAt int
	header            HeaderType
	discard           bool
}

// BeginReply starts the reply to a request, in the request's header type.
func BeginReply(dst []byte, to Ticket, result Result, remark string) Encoder {
	// Some clients accept only the languages that they know, and all know Java.
	e := begin(dst, to.Header, head{code: int32(result), language: languageJava, opaque: to.Opaque, flag: flagReply, remark: remark})
	e.discard = to.OneWay
	return e
}

// AppendRequest appends c as a whole frame, to be answered under the given ticket,
// whose header type it takes.
func AppendRequest(dst []byte, c *Command, t Ticket) []byte {
	h := head{code: int32(c.Code), language: languageGo, opaque: t.Opaque}
	if t.OneWay {
		h.flag = flagOneWay
	}
	e := begin(dst, t.Header, h)
	e.Fields(c.Fields)
	return e.End(c.Body)
}

func begin(dst []byte, header HeaderType, h head) Encoder {
	frameAt := len(dst)
	dst = binary.BigEndian.AppendUint64(dst, 0) // End fills in the two lengths.
	if header == Binary {
		dst = appendBinaryHead(dst, h)
	} else {
		dst = appendJSONHead(dst, h)
	}
	return Encoder{buf: dst, frameAt: frameAt, fieldsAt: len(dst), header: header}
}

// Bytes adds a field. Its name is the protocol's, never a user's, and so is not escaped.
func (e *Encoder) Bytes(name string, value []byte) {
	if e.header == Binary {
		e.buf = appendBinaryField(e.buf, name, value)
		return
	}
	e.buf = appendQuoted(appendJSONName(e.buf, name), value)
}

// Int is Bytes for a number.
func (e *Encoder) Int(name string, value int64) {
	if e.header == Binary {
		var digits [20]byte
		e.buf = appendBinaryField(e.buf, name, strconv.AppendInt(digits[:0], value, 10))
		return
	}
	e.buf = append(strconv.AppendInt(append(appendJSONName(e.buf, name), '"'), value, 10), '"')
}

// Prepared is fields that are the same in many replies, encoded once for each type of header.
type Prepared [2][]byte

// Prepare encodes fields for Encoder.Prepared.
func Prepare(fields ...Field) (p Prepared) {
	for _, header := range []HeaderType{JSON, Binary} {
		e := Encoder{buf: []byte{0}, header: header} // as if after another field
		e.Fields(fields)
		p[header] = e.buf[1:]
	}
	return p
}

// Prepared adds fields that were encoded before. They must not be the first.
func (e *Encoder) Prepared(p *Prepared) { e.buf = append(e.buf, p[e.header]...) }

// Fields adds several fields, whatever their names.
func (e *Encoder) Fields(fields Fields) {
	for _, f := range fields {
		if e.header == Binary {
			e.buf = appendBinaryField(e.buf, f.Key, f.Value)
		} else {
			e.buf = appendQuoted(append(appendQuoted(appendComma(e.buf), f.Key), ':'), f.Value)
		}
	}
}

// End adds the body, and returns the buffer with the whole frame appended.
func (e *Encoder) End(body []byte) []byte { return e.EndBody(append(e.BeginBody(), body...)) }

// BeginBody ends the fields, and returns the buffer for the caller to append a body to.
func (e *Encoder) BeginBody() []byte {
	buf := e.buf
	if e.header == Binary {
		binary.BigEndian.PutUint32(buf[e.fieldsAt-4:], uint32(len(buf)-e.fieldsAt))
	} else {
		buf = append(buf, "}}"...)
	}
	payloadAt := e.frameAt + transport.PrefixBytes
	binary.BigEndian.PutUint32(buf[payloadAt:], uint32(e.header)<<24|uint32(len(buf)-payloadAt-4))
	return buf
}

// EndBody is End for a body that is in place.
func (e *Encoder) EndBody(buf []byte) []byte {
	if e.discard {
		return buf[:e.frameAt]
	}
	binary.BigEndian.PutUint32(buf[e.frameAt:], uint32(len(buf)-e.frameAt-transport.PrefixBytes))
	return buf
}
