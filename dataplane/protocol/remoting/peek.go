package remoting

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"sync"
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
