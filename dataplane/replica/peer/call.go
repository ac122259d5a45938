package peer

import (
	"bufio"
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// The peer port speaks HTTP/1.1. Requests and replies are gobs, and a refusal is plain text:
//
//	POST /NAME, Host: pki.Name, Millrace-Peer: VERSION, request  ->  200, reply
//	the same, with Upgrade: millrace and a hello                 ->  101, then raw bytes
const (
	versionHeader = "Millrace-Peer"
	// version changes only when a member could misread another. Gobs may gain fields without that.
	version = "1"

	// maxRequestBytes bounds a request or a hello.
	maxRequestBytes = 32 << 20
	// maxReplyBytes bounds a reply, which may hold the largest entry.
	maxReplyBytes = maxEnvelopeBytes + MaxChunkBytes
)

// None stands for a request or a reply that says nothing.
type None struct{}

// Call is the name of a request on the peer port, with its types. Any package may declare one:
//
//	const list = peer.Call[peer.None, []string]("cluster/list")
type Call[Request, Reply any] string

// Handle makes s answer the call.
func (c Call[Request, Reply]) Handle(s *Server, answer func(context.Context, Request) (Reply, error)) {
	handle(s, string(c), answer, func(w http.ResponseWriter, reply Reply) {
		_ = gob.NewEncoder(w).Encode(&reply) // the caller learns of a failure from the cut body
	})
}

// Do makes the call to the member at a host:port. Only ctx bounds the wait for its answer.
func (c Call[Request, Reply]) Do(ctx context.Context, client *Client, address string, request Request) (reply Reply, err error) {
	post, err := newPost(ctx, address, string(c), request)
	if err != nil {
		return reply, err
	}
	response, err := client.calls.RoundTrip(post)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return reply, refusalIn(response)
	}
	if err := gob.NewDecoder(io.LimitReader(response.Body, maxReplyBytes)).Decode(&reply); err != nil {
		return reply, fmt.Errorf("reading the answer of %s: %w", address, err)
	}
	return reply, nil
}

// Stream is the name of a kind of long-lived connection on the peer port, with the type of its hello.
type Stream[Hello any] string

// Handle makes s take the stream. accept refuses a hello, or returns what serves the
// connection. That is closed when the function returns, or when s is.
func (st Stream[Hello]) Handle(s *Server, accept func(context.Context, Hello) (func(net.Conn), error)) {
	handle(s, string(st), accept, func(w http.ResponseWriter, serve func(net.Conn)) {
		// The caller says nothing more until it has the answer, so nothing is buffered.
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		conn = gather(conn)
		defer conn.Close()
		defer context.AfterFunc(s.open, func() { _ = conn.Close() })()
		if _, err := io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: millrace\r\n\r\n"); err == nil {
			serve(conn)
		}
	})
}

// Open returns a stream to the member at a host:port. ctx bounds only the opening.
func (st Stream[Hello]) Open(ctx context.Context, client *Client, address string, hello Hello) (net.Conn, error) {
	post, err := newPost(ctx, address, string(st), hello)
	if err != nil {
		return nil, err
	}
	post.Header.Set("Connection", "Upgrade")
	post.Header.Set("Upgrade", "millrace")
	conn, err := client.dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	stream := &bufferedConn{Conn: gather(conn), reader: bufio.NewReader(conn)}
	stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })
	if err = stream.upgrade(post); !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return stream, nil
}

// bufferedConn keeps what came right behind the answer to its hello.
type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c *bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (c *bufferedConn) upgrade(post *http.Request) error {
	if err := post.Write(c.Conn); err != nil {
		return err
	}
	response, err := http.ReadResponse(c.reader, post)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusSwitchingProtocols {
		return refusalIn(response)
	}
	return nil
}
