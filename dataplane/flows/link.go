package flows

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"os"
	"time"
)

// link is a connection to a monitor's CAT port. It waits on real time.
type link struct {
	dial    func(ctx context.Context, network, address string) (net.Conn, error)
	address string
	conn    net.Conn
}

// check drops a connection that leads elsewhere or that the monitor has closed. CAT has no
// acks, so the first frame written to that one would be lost without an error.
func (l *link) check(address string) {
	if l.conn != nil && l.address == address {
		_ = l.conn.SetReadDeadline(time.Now().Add(time.Millisecond))
		if _, err := l.conn.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
	}
	l.close()
	l.address = address
}

// send needs a ctx with a deadline. After an error the monitor has at most a part of the frame, which it refuses.
func (l *link) send(ctx context.Context, payload []byte) (err error) {
	if l.conn == nil {
		if l.conn, err = l.dial(ctx, "tcp", l.address); err != nil {
			return err
		}
	}
	deadline, _ := ctx.Deadline()
	_ = l.conn.SetWriteDeadline(deadline)
	frame := net.Buffers{binary.BigEndian.AppendUint32(nil, uint32(len(payload))), payload}
	if _, err = frame.WriteTo(l.conn); err != nil {
		l.close()
	}
	return err
}

func (l *link) close() {
	if l.conn != nil {
		_ = l.conn.Close()
		l.conn = nil
	}
}
