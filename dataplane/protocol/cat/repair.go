package cat

import (
	"bufio"
	"bytes"
	"net"
	"regexp"
	"slices"
)

// cRequestLine matches the first line of a router request from the C library,
// which puts the host name into the query unescaped. Before 2019 it also spelled
// the method "Get".
var cRequestLine = regexp.MustCompile(`^(?:GET|Get) (http://[^/ ]+` + RouterPrefix + `[^\r]*) HTTP/1\.0\r\n$`)

// RepairRequests mends the router requests of CAT's C library, and of the Python,
// cgo and Erlang clients built on it, which net/http would refuse before any
// handler ran. All other bytes pass unchanged.
func RepairRequests(l net.Listener) net.Listener { return repairListener{l} }

type repairListener struct{ net.Listener }

func (l repairListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &repairConn{Conn: conn}, nil
}

// repairConn does its work in the first Read, so that a silent caller never holds
// up Accept and the server's read deadline applies.
type repairConn struct {
	net.Conn
	started bool
	head    []byte
}

func (c *repairConn) Read(p []byte) (int, error) {
	if !c.started {
		c.started = true
		var err error
		if c.head, err = repairHead(bufio.NewReader(c.Conn)); len(c.head) == 0 {
			return 0, err
		}
	}
	if len(c.head) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.head)
	c.head = c.head[n:]
	return n, nil
}

// repairHead returns everything that it took from r's source, mended.
func repairHead(r *bufio.Reader) ([]byte, error) {
	var line []byte
	first, err := r.Peek(1)
	if err == nil && first[0] == 'G' { // a TLS greeting may hold no line
		line, err = r.ReadSlice('\n')
	}
	head := bytes.Clone(line)
	if match := cRequestLine.FindSubmatch(head); match != nil {
		target := bytes.ReplaceAll(match[1], []byte(" "), []byte("%20"))
		head = slices.Concat([]byte("GET "), target, []byte(" HTTP/1.0\r\n"))
		line, err = r.ReadSlice('\n')
		if host, ok := bytes.CutPrefix(line, []byte("Host ")); ok {
			line = slices.Concat([]byte("Host: "), host)
		}
		head = append(head, line...)
	}
	rest, _ := r.Peek(r.Buffered())
	return append(head, rest...), err
}
