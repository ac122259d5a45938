package peer

import (
	"cmp"
	"crypto/tls"
	"net"
	"slices"
	"sync"
)

// gatherBytes of plain text make one system call. crypto/tls alone makes one for each 16 KiB,
// and each of those wakes the other member.
const gatherBytes = 256 << 10

var gatherBuffers = sync.Pool{New: func() any { return new([]byte) }}

// gatherer lies under a TLS connection, and can hold its records back.
type gatherer struct {
	net.Conn

	mu sync.Mutex
	// held is nil while records pass.
	held *[]byte
}

func (g *gatherer) Write(record []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.held == nil {
		return g.Conn.Write(record)
	}
	*g.held = append(*g.held, record...)
	return len(record), nil
}

func (g *gatherer) hold() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.held = gatherBuffers.Get().(*[]byte)
}

func (g *gatherer) release() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	_, err := g.Conn.Write(*g.held)
	*g.held = (*g.held)[:0]
	gatherBuffers.Put(g.held)
	g.held = nil
	return err
}

type gatherListener struct{ net.Listener }

func (l gatherListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &gatherer{Conn: conn}, nil
}

// gathering is a TLS connection over a gatherer.
type gathering struct {
	*tls.Conn
	writing sync.Mutex
}

// gather makes large writes cheaper on a connection that this package has dialled or accepted.
func gather(conn net.Conn) net.Conn {
	if secure, ok := conn.(*tls.Conn); ok {
		return &gathering{Conn: secure}
	}
	return conn
}

func (c *gathering) Write(p []byte) (n int, _ error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	under := c.NetConn().(*gatherer)
	for part := range slices.Chunk(p, gatherBytes) {
		under.hold()
		_, err := c.Conn.Write(part)
		if err = cmp.Or(err, under.release()); err != nil {
			return n, err
		}
		n += len(part)
	}
	return n, nil
}

// Close breaks off a write that is under way, as crypto/tls would if it knew of it.
func (c *gathering) Close() error {
	if !c.writing.TryLock() {
		return c.NetConn().Close()
	}
	defer c.writing.Unlock()
	return c.Conn.Close()
}
