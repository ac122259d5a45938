package peer

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// raftStream carries envelopes one way, and signs of life both ways.
const raftStream = Stream[None]("raft")

const (
	// Past either limit an outbox drops what it is given, which Raft makes good.
	maxOutboxEnvelopes = 4096
	maxOutboxBytes     = 64 << 20

	streamBufferBytes = 64 << 10
	redialDelay       = 50 * time.Millisecond
	// Both ends send a sign of life each pulse, and give up after silence. TCP would retry for
	// minutes, ever more rarely, and so keep a member out long after a partition has healed.
	pulse   = 500 * time.Millisecond
	silence = 3 * time.Second
)

var signOfLife = make([]byte, 4)

// outbox is the queue for one address, and the stream that empties it.
type outbox struct {
	client    *Client
	address   string
	envelopes chan Envelope
	bytes     atomic.Int64
}

// Send implements Network.
func (c *Client) Send(address string, e Envelope) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open.Err() != nil {
		return
	}
	o := c.outboxes[address]
	if o == nil {
		o = &outbox{client: c, address: address, envelopes: make(chan Envelope, maxOutboxEnvelopes)}
		c.outboxes[address] = o
		c.senders.Go(o.run)
	}
	if len(o.envelopes) == cap(o.envelopes) || o.bytes.Load() > maxOutboxBytes {
		c.dropped.WithLabelValues("queue_full").Inc()
		return
	}
	o.bytes.Add(int64(e.dataBytes()))
	o.envelopes <- e
}

func (o *outbox) run() {
	c := o.client
	complain := rate.Sometimes{Interval: 30 * time.Second}
	for usedAt := time.Now(); c.open.Err() == nil; {
		if len(o.envelopes) > 0 {
			err := o.stream()
			if usedAt = time.Now(); err != nil && c.open.Err() == nil {
				complain.Do(func() { c.opts.Log.Info("Cannot reach a member", "address", o.address, "cause", err.Error()) })
				o.discard()
			}
		} else if time.Since(usedAt) > idleTimeout && o.retire() {
			return
		}
		select {
		case <-time.After(redialDelay):
		case <-c.open.Done():
		}
	}
}

// discard drops what would be stale by the time that the member is back.
func (o *outbox) discard() {
	for range len(o.envelopes) {
		o.bytes.Add(-int64((<-o.envelopes).dataBytes()))
		o.client.dropped.WithLabelValues("unreachable").Inc()
	}
}

// retire forgets an address that is no longer written to.
func (o *outbox) retire() bool {
	o.client.mu.Lock()
	defer o.client.mu.Unlock()
	if len(o.envelopes) > 0 {
		return false
	}
	delete(o.client.outboxes, o.address)
	return true
}

// stream dials, and writes until the connection fails.
func (o *outbox) stream() error {
	opening, cancel := context.WithTimeout(o.client.open, dialTimeout)
	defer cancel()
	conn, err := raftStream.Open(opening, o.client, o.address, None{})
	if err != nil {
		return err
	}
	alive, end := context.WithCancelCause(o.client.open)
	defer end(nil)
	context.AfterFunc(alive, func() { _ = conn.Close() })
	o.client.senders.Go(func() {
		_, err := io.Copy(io.Discard, &watchedConn{conn})
		end(cmp.Or(err, io.EOF))
	})
	ticker := time.NewTicker(pulse)
	defer ticker.Stop()
	for w := bufio.NewWriterSize(conn, streamBufferBytes); err == nil; {
		select {
		case e := <-o.envelopes:
			err = writeEnvelope(w, e)
			o.bytes.Add(-int64(e.dataBytes()))
		case <-ticker.C:
			_, err = w.Write(signOfLife)
		case <-alive.Done():
			return context.Cause(alive)
		}
		if err == nil && len(o.envelopes) == 0 {
			err = w.Flush()
		}
	}
	return err
}

// watchedConn fails a read that meets silence.
type watchedConn struct{ conn net.Conn }

func (c *watchedConn) Read(p []byte) (int, error) {
	if err := c.conn.SetReadDeadline(time.Now().Add(silence)); err != nil {
		return 0, err
	}
	return c.conn.Read(p)
}

// receiver passes the envelopes of inbound streams to a Mailbox.
type receiver struct {
	mailbox Mailbox

	mu sync.Mutex
	// newest tells a member that has gone from one that has dialled again.
	newest map[ID]*watchedConn
}

func (r *receiver) accept(context.Context, None) (func(net.Conn), error) { return r.serve, nil }

func (r *receiver) serve(conn net.Conn) {
	go func() {
		for range time.Tick(pulse) {
			if _, err := conn.Write(signOfLife); err != nil {
				return
			}
		}
	}()
	watched := &watchedConn{conn}
	var from ID
	defer func() { r.leave(from, watched) }()
	for in := bufio.NewReaderSize(watched, streamBufferBytes); ; {
		e, err := readEnvelope(in)
		if err != nil {
			return
		}
		if sender := ID(e.Message.GetFrom()); sender != from {
			r.leave(from, watched)
			from = sender
			r.mu.Lock()
			r.newest[from] = watched
			r.mu.Unlock()
		}
		r.mailbox.Deliver(e)
	}
}

func (r *receiver) leave(from ID, conn *watchedConn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.newest[from] == conn {
		delete(r.newest, from)
		r.mailbox.Disconnected(from)
	}
}
