// Package wire reads and writes QMQ's frames. Integers are big-endian, times are Unix
// milliseconds, and a str is a length i16 followed by UTF-8. What is decoded holds views of its input.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// Code is a request's code, or a reply's status.
type Code int16

// The requests that clients make.
const (
	CodeSend      Code = 10
	CodePull      Code = 11
	CodeAck       Code = 12
	CodeRegister  Code = 35
	CodeHeartbeat Code = 100
)

// The statuses. There is also 52, after which Java never uses the broker group again.
const (
	Success        Code = 0
	UnknownRequest Code = 3
	NoMessage      Code = 4
	Failure        Code = 51
)

// Version is a header's version, which decides the layout of some bodies.
type Version int16

// The versions that clients use.
const (
	// Version3 is C++ and Erlang, which only produce.
	Version3 Version = 3
	// Version8 is C#.
	Version8 Version = 8
	// Version9 is Java.
	Version9 Version = 9
)

// MaxTextBytes is the longest str that clients can read.
const MaxTextBytes = math.MaxInt16

// HeaderBytes is what a payload has before its body.
const HeaderBytes = 20

const (
	magic       = 0xDEC10ADE
	flagReply   = 1
	flagOneWay  = 2
	prefixBytes = 4
)

// ErrMalformed means that a body ends within a field, or has one that cannot be.
var ErrMalformed = errors.New("the body is malformed")

// Header begins every frame:
//
//	length i32 | 18 i16 | magic u32 | code i16 | version i16 | opaque i32 | flags i32 | request's code i16
type Header struct {
	// Code is the status in a reply, and Request always the request's code.
	Code, Request Code
	Version       Version
	Opaque        int32
	Reply, OneWay bool
}

// Decode splits a frame, less its length, into header and body.
func Decode(payload []byte) (h Header, body []byte, err error) {
	if len(payload) < HeaderBytes {
		return h, nil, fmt.Errorf("a QMQ frame has at least %d bytes, and this has %d", HeaderBytes, len(payload))
	}
	if binary.BigEndian.Uint16(payload) != HeaderBytes-2 || binary.BigEndian.Uint32(payload[2:]) != magic {
		return h, nil, errors.New("the frame is not QMQ's")
	}
	flags := binary.BigEndian.Uint32(payload[14:])
	h = Header{
		Code: Code(binary.BigEndian.Uint16(payload[6:])), Version: Version(binary.BigEndian.Uint16(payload[8:])),
		Opaque: int32(binary.BigEndian.Uint32(payload[10:])), Reply: flags&flagReply != 0, OneWay: flags&flagOneWay != 0,
	}
	if h.Request = h.Code; h.Reply {
		h.Request = Code(binary.BigEndian.Uint16(payload[18:]))
	}
	return h, payload[HeaderBytes:], nil
}

// Answer returns the header of the reply to h.
func (h Header) Answer(status Code) Header {
	return Header{Code: status, Request: h.Request, Version: h.Version, Opaque: h.Opaque, Reply: true}
}

// Begin starts a frame in buf's memory. The caller appends the body, and calls End.
func (h Header) Begin(buf []byte) []byte {
	var flags uint32
	if h.Reply {
		flags |= flagReply
	}
	if h.OneWay {
		flags |= flagOneWay
	}
	buf = appendInt16(appendInt32(buf[:0], 0), HeaderBytes-2)
	buf = appendInt16(appendInt16(binary.BigEndian.AppendUint32(buf, magic), int(h.Code)), int(h.Version))
	return appendInt16(binary.BigEndian.AppendUint32(appendInt32(buf, h.Opaque), flags), int(h.Request))
}

// End fills in a frame's length.
func End(frame []byte) []byte {
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-prefixBytes))
	return frame
}
