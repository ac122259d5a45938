package transport

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/panjf2000/gnet/v2/pkg/pool/byteslice"
)

// TLS says how a port treats a new connection. The zero value takes only plain ones.
type TLS struct {
	Config *tls.Config
	// Required refuses plain connections.
	Required bool
}

// OpensTLS reports whether a stream with this first byte is TLS.
func OpensTLS(first byte) bool { return first == tlsHandshake }

// recordBytes is the most plain text that a TLS record holds.
const recordBytes = 16 << 10

// read takes what the socket had, which is nothing after a wake-up.
func (c *conn) read(data []byte) {
	if len(data) > 0 && !c.sniffed {
		c.sniff(data[0])
	}
	switch {
	case c.closing.Load():
	case c.cipher != nil:
		c.decrypt(data)
	case len(data) > 0:
		c.receive(data)
	}
}

func (c *conn) sniff(first byte) {
	if c.sniffed = true; c.server.opts.TLS == nil {
		return
	}
	switch offer := c.server.opts.TLS(); {
	case OpensTLS(first) && offer.Config != nil:
		c.cipher = newCipher(offer.Config)
		go c.handshake()
	case offer.Required:
		c.fail(fmt.Errorf("%w: tls.mode is required, and the client does not use TLS", ReasonPlain))
	}
}

// handshake has a goroutine of its own, since crypto/tls cannot pause one, and its arithmetic would hold up the loop.
func (c *conn) handshake() {
	c.cipher.spoke = c.interrupt
	if err := c.cipher.tls.Handshake(); err != nil { //nolint:noctx // Closing the connection ends it.
		c.fail(fmt.Errorf("%w: %w", ReasonHandshake, err))
		return
	}
	c.cipher.establish()
	c.interrupt() // requests may have come right behind the handshake
}

// interrupt is wake for when the loop must also read again, even if it is about to send.
func (c *conn) interrupt() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flushDue = false
	c.wakeLocked()
}

func (c *conn) decrypt(data []byte) {
	waiting, established := c.cipher.take(data)
	if !established {
		// A handshake has the time and the memory of an unfinished frame.
		if len(data) > 0 {
			c.lastRead.Store(c.server.now())
			c.account(true, waiting)
		}
		return
	}
	// A record that began in an earlier read may end in this one.
	plain := byteslice.Get(waiting + 2*recordBytes)
	defer byteslice.Put(plain)
	n, err := c.cipher.open(plain)
	if n > 0 || len(data) > 0 || !c.framer.MidFrame() && c.partialSince.Load() != 0 {
		c.receive(plain[:n])
	}
	switch {
	case err == nil:
		c.interrupt() // plain was full
	case errors.Is(err, io.EOF):
		c.Close(ReasonPeer)
	case !errors.Is(err, os.ErrDeadlineExceeded):
		c.fail(err)
	}
}

// cipher runs crypto/tls over two buffers, so that a TLS connection stays on its event
// loop and under every limit. After the handshake, only the loop uses it.
type cipher struct {
	net.Conn // nil: crypto/tls calls only the methods below
	tls      *tls.Conn
	// spoke is told of output during the handshake.
	spoke func()

	mu          sync.Mutex
	arrived     sync.Cond
	in, out     []byte // out is pooled
	established bool
	closed      bool
}

func newCipher(config *tls.Config) *cipher {
	x := new(cipher)
	x.arrived.L = &x.mu
	x.tls = tls.Server(x, config)
	return x
}

func (x *cipher) establish() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.established = true
}

// take adds data to the input. Once established it keeps a view, until open has returned.
func (x *cipher) take(data []byte) (waiting int, established bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.established && len(x.in) == 0 {
		x.in = data
	} else {
		x.in = append(x.in, data...)
	}
	x.arrived.Signal()
	return len(x.in), x.established
}

// open decrypts until plain is full or there is an error, which is os.ErrDeadlineExceeded when the input is used up.
func (x *cipher) open(plain []byte) (n int, err error) {
	for err == nil && n < len(plain) {
		var more int
		more, err = x.tls.Read(plain[n:])
		n += more
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.in = append([]byte(nil), x.in...)
	return n, err
}

// seal exchanges pooled plain text for all that is to be sent. Before the handshake's end
// there is no session to have queued any.
func (x *cipher) seal(plain []byte) []byte {
	x.mu.Lock()
	established := x.established
	x.mu.Unlock()
	if established && len(plain) > 0 {
		_, _ = x.tls.Write(plain) // It fails only after a failed read, which has closed the connection.
	}
	byteslice.Put(plain)
	x.mu.Lock()
	defer x.mu.Unlock()
	sealed := x.out
	x.out = nil
	return sealed
}

func (x *cipher) Read(p []byte) (int, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for len(x.in) == 0 {
		switch {
		case x.closed:
			return 0, net.ErrClosed
		case x.established:
			return 0, os.ErrDeadlineExceeded // the one error after which crypto/tls reads on
		}
		x.arrived.Wait()
	}
	n := copy(p, x.in)
	x.in = x.in[n:]
	return n, nil
}

func (x *cipher) Write(p []byte) (int, error) {
	x.mu.Lock()
	x.out = appendPooled(x.out, p)
	established := x.established
	x.mu.Unlock()
	if !established {
		x.spoke()
	}
	return len(p), nil
}

func (x *cipher) Close() error {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.closed = true
	x.arrived.Signal()
	return nil
}

func (*cipher) SetWriteDeadline(time.Time) error { return nil }
