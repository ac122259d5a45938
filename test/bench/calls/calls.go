// Package calls makes any of RocketMQ's requests, many at once. Package load is faster, and only sends and drains.
package calls

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/millrace/millrace/test/internal/remoting"
)

const (
	patience = time.Minute
	// A request with one of these results was not served, and is made again.
	systemBusy, flowControl = 2, 215
)

// Conn is a connection to a broker, for one goroutine.
type Conn struct {
	net.Conn
	in         *bufio.Reader
	out, frame []byte
	opaque     int64
	awaited    map[int64]call
}

type call struct {
	Request
	then func(Answer) error
}

// Request has its fields as the inside of a JSON object.
type Request struct {
	Code         int
	Fields, Body []byte
	// Also lists the results, beside success, that are no error.
	Also []int64
}

// Answer is valid until the function that is given it returns.
type Answer struct{ header, Body []byte }

// Text returns a field, or nothing.
func (a Answer) Text(name string) []byte {
	_, rest, _ := bytes.Cut(a.header, []byte(name+`":"`))
	text, _, _ := bytes.Cut(rest, []byte{'"'})
	return text
}

// Number returns a field, or 0.
func (a Answer) Number(name string) int64 { return decimal(a.Text(name)) }

func (a Answer) own(name string) int64 {
	_, rest, _ := bytes.Cut(a.header, []byte(name+`":`))
	return decimal(rest)
}

func decimal(text []byte) (n int64) {
	for i := 0; i < len(text) && text[i]-'0' <= 9; i++ {
		n = n*10 + int64(text[i]-'0')
	}
	return n
}

// Dial connects, with a buffer of some size for answers.
func Dial(address string, bufferBytes int) (*Conn, error) {
	conn, err := net.DialTimeout("tcp", address, patience)
	return &Conn{Conn: conn, in: bufio.NewReaderSize(conn, bufferBytes), awaited: map[int64]call{}}, err
}

// Call queues a request, whose bytes must last until its answer. then may be nil, and may make more calls.
func (c *Conn) Call(r Request, then func(Answer) error) {
	c.opaque++
	c.awaited[c.opaque] = call{r, then}
	start := len(c.out)
	c.out = strconv.AppendInt(append(c.out, `LEN_HEAD{"code":`...), int64(r.Code), 10)
	c.out = append(append(c.out, `,"extFields":{`...), r.Fields...)
	c.out = strconv.AppendInt(append(c.out, `},"flag":0,"language":"JAVA","opaque":`...), c.opaque, 10)
	c.out = append(c.out, `,"serializeTypeCurrentRPC":"JSON","version":515}`...)
	binary.BigEndian.PutUint32(c.out[start+4:], uint32(len(c.out)-start-8))
	c.out = append(c.out, r.Body...)
	binary.BigEndian.PutUint32(c.out[start:], uint32(len(c.out)-start-4))
}

// Do is Call and Wait.
func (c *Conn) Do(r Request, then func(Answer) error) error {
	c.Call(r, then)
	return c.Wait()
}

// Wait returns when every call has its answer.
func (c *Conn) Wait() (err error) {
	for err == nil && len(c.awaited) > 0 {
		err = c.step()
	}
	return err
}

// Repeat calls begin, with numbers from 0, whenever fewer than inFlight calls await their answers.
// It stops after most or at the deadline, waits for the answers, and returns how many it began.
func (c *Conn) Repeat(most int64, deadline time.Time, inFlight int, begin func(n int64)) (begun int64, err error) {
	for err == nil && begun < most && (begun == 0 || time.Now().Before(deadline)) {
		for ; begun < most && len(c.awaited) < inFlight; begun++ {
			begin(begun)
		}
		err = c.step()
	}
	if err != nil {
		return begun, err
	}
	return begun, c.Wait()
}

// Finish is Repeat without a deadline.
func (c *Conn) Finish(count int64, inFlight int, begin func(n int64)) error {
	_, err := c.Repeat(count, time.Now().Add(math.MaxInt64), inFlight, begin)
	return err
}

// step writes what is queued, and handles what one read brings.
func (c *Conn) step() error {
	err := c.SetDeadline(time.Now().Add(patience))
	if err == nil && len(c.out) > 0 {
		_, err = c.Write(c.out)
		c.out = c.out[:0]
	}
	for more := true; more && err == nil; more = c.in.Buffered() > 0 {
		err = c.take()
	}
	return err
}

func (c *Conn) take() error {
	prefix, err := c.in.Peek(8)
	if err != nil {
		return err
	}
	end, headerEnd := 4+int(binary.BigEndian.Uint32(prefix)), 8+int(binary.BigEndian.Uint32(prefix[4:]))
	if headerEnd > end {
		return fmt.Errorf("not a frame with a JSON header: %x", prefix)
	}
	c.frame = slices.Grow(c.frame[:0], end)[:end]
	if _, err := io.ReadFull(c.in, c.frame); err != nil {
		return err
	}
	a := Answer{header: c.frame[8:headerEnd], Body: c.frame[headerEnd:]}
	if a.own("flag")&1 == 0 {
		return nil // a notice from the broker
	}
	opaque, result := a.own("opaque"), a.own("code")
	made, awaited := c.awaited[opaque]
	switch delete(c.awaited, opaque); {
	case !awaited:
		return fmt.Errorf("an answer that nobody awaits: %s", a.header)
	case result == systemBusy || result == flowControl:
		c.Call(made.Request, made.then)
	case result != remoting.Success && !slices.Contains(made.Also, result):
		return fmt.Errorf("request %d got %s", made.Code, a.header)
	case made.then != nil:
		return made.then(a)
	}
	return nil
}
