package catload

import (
	"context"
	"errors"
	"net"
	"time"
)

// burstBytes is how much a machine sends before the next has its turn.
const burstBytes = 16 << 10

// AppendBurst appends the frames of the nth turn. Machines take turns.
func (t *Traffic) AppendBurst(dst []byte, turn int) []byte {
	now := time.Now()
	for end := len(dst) + burstBytes; len(dst) < end; {
		dst = t.Append(dst, turn%t.Senders(), now)
	}
	return dst
}

// Sender has a connection for each machine of a site. It is for one goroutine.
type Sender struct {
	*Traffic
	conns []net.Conn
	turn  int
	burst []byte
}

// Dial connects every machine to a monitor.
func Dial(ctx context.Context, address string, site Site) (*Sender, error) {
	s := &Sender{Traffic: NewTraffic(site)}
	for range s.Senders() {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
		s.conns = append(s.conns, conn)
	}
	return s, nil
}

// Send writes bursts until at least so many more bytes have gone.
func (s *Sender) Send(bytes int64) error {
	for end := s.Bytes + bytes; s.Bytes < end; s.turn++ {
		s.burst = s.AppendBurst(s.burst[:0], s.turn)
		if _, err := s.conns[s.turn%len(s.conns)].Write(s.burst); err != nil {
			return err
		}
	}
	return nil
}

// Close closes the connections.
func (s *Sender) Close() (err error) {
	for _, conn := range s.conns {
		err = errors.Join(err, conn.Close())
	}
	return err
}
