package web

import (
	"bufio"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"

	"github.com/millrace/millrace/dataplane/transport"
)

// dualListener takes HTTP and HTTPS on one port, because CAT's and QMQ's clients and
// most probes speak only the first.
type dualListener struct {
	net.Listener
	offer func() transport.TLS
}

func (l dualListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &dualConn{Conn: conn, config: l.offer().Config}, nil
}

// dualConn decides in its first Read, so that a silent caller never holds up Accept
// and the server's read deadline applies.
type dualConn struct {
	net.Conn
	config *tls.Config
	once   sync.Once
	stream net.Conn
}

func (c *dualConn) decide() net.Conn {
	c.once.Do(func() {
		peeked := peekedConn{c.Conn, bufio.NewReaderSize(c.Conn, 16)}
		c.stream = peeked
		if first, err := peeked.r.Peek(1); err == nil && c.config != nil && transport.OpensTLS(first[0]) {
			c.stream = tls.Server(peeked, c.config)
		}
	})
	return c.stream
}

func (c *dualConn) Read(p []byte) (int, error)  { return c.decide().Read(p) }
func (c *dualConn) Write(p []byte) (int, error) { return c.decide().Write(p) }

type peekedConn struct {
	net.Conn
	r *bufio.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.r.Read(p) }

type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

func encrypted(r *http.Request) bool {
	conn, ok := r.Context().Value(connKey{}).(*dualConn)
	if ok {
		_, ok = conn.decide().(*tls.Conn)
	}
	return ok
}
