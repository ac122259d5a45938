// Package remoting is RocketMQ's call layer: commands on the wire, and an Endpoint
// that serves and makes calls in either direction of a connection.
//
// A command is one transport frame:
//
//	length u32 | header type u8 | header length u24 | header | body
//
// json.go and binary.go draw the two kinds of header.
package remoting

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// Limits on a command.
const (
	// MaxFrameBytes is the most that RocketMQ's own peers accept, the length included.
	MaxFrameBytes = 16 << 20
	MaxFields     = 128
)

// Version is the release that this side claims to be: RocketMQ 5.3.3.
const Version = 479

// Code says what a request asks for.
type Code int32

// HeaderType says how a header is encoded.
type HeaderType uint8

// The header types.
const (
	JSON   HeaderType = 0
	Binary HeaderType = 1
)

// Language is the language in which a peer says it is written.
type Language uint8

const (
	languageJava  Language = 0
	languageOther Language = 7
	languageGo    Language = 9
)

var languageNames = [...]string{"JAVA", "CPP", "DOTNET", "PYTHON", "DELPHI", "ERLANG", "RUBY", "OTHER", "HTTP", "GO", "PHP", "OMS", "RUST", "NODE_JS"}

func (l Language) String() string {
	if int(l) >= len(languageNames) {
		l = languageOther
	}
	return languageNames[l]
}

const (
	flagReply  = 1 << 0
	flagOneWay = 1 << 1
)

// Command is a request or a reply. To make a call, set Code, Fields, Body and
// optionally Header. In a decoded Command, every byte slice is a view of the frame.
type Command struct {
	// Code is the request code. In a reply, read it through Result.
	Code     Code
	Header   HeaderType
	Language Language
	Version  int32
	Remark   []byte
	Fields   Fields
	Body     []byte
	// Signer is not on the wire. A hook sets it to the key whose signature it has verified.
	Signer string

	opaque int32
	flag   int32
}

// Ticket is all that a reply needs of its request. It may be kept, and used later
// from any goroutine.
type Ticket struct {
	Opaque int32
	Header HeaderType
	// OneWay is true when no reply is wanted. Encoding one then yields nothing.
	OneWay bool
}

// Ticket returns the means to reply to c.
func (c *Command) Ticket() Ticket {
	return Ticket{Opaque: c.opaque, Header: c.Header, OneWay: c.flag&flagOneWay != 0}
}

// IsReply tells a reply from a request.
func (c *Command) IsReply() bool { return c.flag&flagReply != 0 }

// Result is the code of a reply.
func (c *Command) Result() Result { return Result(c.Code) }

// Err returns a reply's result and remark as an *Error, or nil for Success.
func (c *Command) Err() error {
	if c.Result() == Success {
		return nil
	}
	return &Error{Result: c.Result(), Remark: string(c.Remark)}
}

var errTooManyFields = fmt.Errorf("more than %d fields", MaxFields)

// Decode fills c from a frame's payload, reusing c.Fields. It unescapes strings in
// place, so a payload can be decoded only once.
func (c *Command) Decode(payload []byte) error {
	*c = Command{Fields: c.Fields[:0]}
	if len(payload) < 4 {
		return errors.New("the frame is too short to hold a command")
	}
	size, rest := int(binary.BigEndian.Uint32(payload)&0xFFFFFF), payload[4:]
	if size > len(rest) {
		return fmt.Errorf("a header of %d bytes in a frame of %d", size, len(payload))
	}
	c.Header, c.Body = HeaderType(payload[0]), rest[size:]
	switch c.Header {
	case JSON:
		return c.decodeJSON(rest[:size])
	case Binary:
		return c.decodeBinary(rest[:size])
	default:
		return fmt.Errorf("unknown header type %d", c.Header)
	}
}

// Clone returns a copy of c that shares no memory with it.
func (c *Command) Clone() *Command {
	store := make([]byte, 0, c.dataBytes())
	keep := func(p []byte) []byte {
		store = append(store, p...)
		return store[len(store)-len(p) : len(store) : len(store)]
	}
	clone := *c
	clone.Remark, clone.Body, clone.Fields = keep(c.Remark), keep(c.Body), make(Fields, len(c.Fields))
	for i, f := range c.Fields {
		clone.Fields[i] = Field{Key: keep(f.Key), Value: keep(f.Value)}
	}
	return &clone
}

func (c *Command) dataBytes() int {
	n := len(c.Remark) + len(c.Body)
	for _, f := range c.Fields {
		n += len(f.Key) + len(f.Value)
	}
	return n
}
