package remoting

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/millrace/millrace/dataplane/transport"
)

// Head is what a command is, without its fields.
type Head struct {
	Code     Code
	Ticket   Ticket
	IsReply  bool
	Language Language
	Version  int32
}

// ObeysGoAway reports whether the sender answers GoAway by making the request again on a new
// connection. Java does from 5.3.2 on.
func (h Head) ObeysGoAway() bool { return h.Language == languageJava && h.Version > 475 }

// unreadable is a frame whose JSON header is this text.
var unreadable = transport.AppendFrame(nil, transport.AppendFrame(nil, []byte("the server is closing this connection")))

// Dismissal returns a frame that makes the sender close its connection and fail the calls that wait
// on it at once, or nil if there is none. Java does that when it cannot read a frame. When the server
// closes instead, Java may let them run out of time, which leaves none for a retry: after an
// orderly close in 4.9, and after a reset if another thread has dialled again first.
func (h Head) Dismissal() []byte {
	if h.Language != languageJava {
		return nil
	}
	return unreadable
}

type peeker struct {
	header  []byte
	command Command
}

var peekers = sync.Pool{New: func() any { return new(peeker) }}

// Peek reads a payload as Decode would, and leaves it unchanged.
func Peek(payload []byte) (Head, error) {
	if len(payload) >= 4 {
		payload = payload[:min(4+int(binary.BigEndian.Uint32(payload)&0xFFFFFF), len(payload))]
	}
	p := peekers.Get().(*peeker)
	defer peekers.Put(p)
	p.header = append(p.header[:0], payload...)
	c := &p.command
	if err := c.Decode(p.header); err != nil {
		return Head{}, fmt.Errorf("%w: %w", ReasonMalformed, err)
	}
	return Head{Code: c.Code, Ticket: c.Ticket(), IsReply: c.IsReply(), Language: c.Language, Version: c.Version}, nil
}

// LeadingCode returns a payload's code if that comes first, where every known client puts it, and otherwise 0.
func LeadingCode(payload []byte) Code {
	if len(payload) < 6 {
		return 0
	}
	if HeaderType(payload[0]) == Binary {
		return Code(binary.BigEndian.Uint16(payload[4:]))
	}
	rest, ok := bytes.CutPrefix(payload[4:], []byte(`{"code":`))
	if !ok {
		return 0
	}
	s := scanner{buf: rest}
	return Code(s.int32())
}
