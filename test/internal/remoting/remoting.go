// Package remoting speaks RocketMQ's protocol over a bare socket, to ask what the
// official clients do not show. It shares no code with the server.
package remoting

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"time"
)

// Request codes.
const (
	SendMessage       = 10
	PullMessage       = 11
	QueryOffset       = 14
	SearchOffset      = 29
	GetMaxOffset      = 30
	Heartbeat         = 34
	NotifyGroupChange = 40
	GetRoute          = 105
)

// Result codes.
const (
	Success         = 0
	MessageIllegal  = 13
	PullNotFound    = 19
	PullOffsetMoved = 21
	QueryNotFound   = 22
)

const (
	replyFlag   = 1
	javaVersion = 479
	timeout     = 30 * time.Second
)

// Fields are a command's extFields.
type Fields map[string]string

// Command is a request or a reply.
type Command struct {
	Code     int    `json:"code"`
	Language string `json:"language"`
	Version  int    `json:"version"`
	Opaque   int    `json:"opaque"`
	Flag     int    `json:"flag"`
	Remark   string `json:"remark,omitempty"`
	Fields   Fields `json:"extFields,omitempty"`
	Body     []byte `json:"-"`
}

// Frame joins a JSON header and a body:
//
//	length u32 | header type u8 (0) | header length u24 | header | body
func Frame(header, body []byte) []byte {
	frame := binary.BigEndian.AppendUint32(nil, uint32(4+len(header)+len(body)))
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(header)))
	return append(append(frame, header...), body...)
}

// Encode returns the command's frame.
func (c Command) Encode() []byte {
	c.Language, c.Version = "JAVA", javaVersion
	header, _ := json.Marshal(c) // Numbers and strings always encode.
	return Frame(header, c.Body)
}

// Read reads one frame with a JSON header.
func Read(r io.Reader) (Command, error) {
	var prefix [8]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return Command{}, err
	}
	length, headerLength := int(binary.BigEndian.Uint32(prefix[:])), int(binary.BigEndian.Uint32(prefix[4:]))
	if 4+headerLength > length {
		return Command{}, fmt.Errorf("not a frame with a JSON header: %x", prefix)
	}
	rest := make([]byte, length-4)
	if _, err := io.ReadFull(r, rest); err != nil {
		return Command{}, err
	}
	command := Command{Body: rest[headerLength:]}
	err := json.Unmarshal(rest[:headerLength], &command)
	return command, err
}

// Conn makes one call at a time, for one goroutine.
type Conn struct {
	net.Conn
	opaque int
	// requests came from the server while a reply was awaited.
	requests []Command
}

// Dial connects to a name server or a broker.
func Dial(address string) (*Conn, error) {
	conn, err := net.DialTimeout("tcp", address, timeout)
	if err != nil {
		return nil, err
	}
	return &Conn{Conn: conn}, nil
}

// RefusalError is a reply whose result is not Success.
type RefusalError struct {
	Code   int
	Remark string
}

func (e *RefusalError) Error() string { return fmt.Sprintf("result %d: %s", e.Code, e.Remark) }

// Call sends a request and returns its reply, or a *RefusalError.
func (c *Conn) Call(code int, fields Fields, body []byte) (Command, error) {
	c.opaque++
	if err := c.SetDeadline(time.Now().Add(timeout)); err != nil {
		return Command{}, err
	}
	if _, err := c.Write(Command{Code: code, Opaque: c.opaque, Fields: fields, Body: body}.Encode()); err != nil {
		return Command{}, err
	}
	for {
		reply, err := Read(c)
		switch {
		case err != nil:
			return Command{}, err
		case reply.Flag&replyFlag == 0:
			c.requests = append(c.requests, reply)
		case reply.Opaque != c.opaque:
			return Command{}, fmt.Errorf("reply to request %d while %d is awaited", reply.Opaque, c.opaque)
		case reply.Code != Success:
			return Command{}, &RefusalError{reply.Code, reply.Remark}
		default:
			return reply, nil
		}
	}
}

// NextRequest waits for a request from the server.
func (c *Conn) NextRequest() (Command, error) {
	if len(c.requests) > 0 {
		request := c.requests[0]
		c.requests = c.requests[1:]
		return request, nil
	}
	if err := c.SetDeadline(time.Now().Add(timeout)); err != nil {
		return Command{}, err
	}
	return Read(c)
}

// DropRequests forgets the requests that came before the last reply.
func (c *Conn) DropRequests() { c.requests = nil }
