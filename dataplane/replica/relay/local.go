package relay

import (
	"bytes"
	"encoding/binary"

	"github.com/millrace/millrace/dataplane/transport"
)

// local is the upstream of a link whose own member leads, and its session's way back to the client.
type local struct {
	transport.Conn
	link  *link
	visit *Visit
	ended chan struct{}
}

// enter returns nil if the term is over.
func (l *link) enter(t *term) upstream {
	up := &local{Conn: l.client, link: l, ended: make(chan struct{})}
	up.visit = &Visit{Conn: up, Writes: l.client, Origin: l.origin, ended: func(reason transport.Reason) {
		if reason != ReasonMoved {
			l.client.Close(reason)
		}
		close(up.ended)
	}}
	if !t.open(up.visit) {
		return nil
	}
	return up
}

func (up *local) send(frame []byte) bool {
	return up.visit.take(bytes.Clone(frame[transport.PrefixBytes:]))
}

func (up *local) flush() {
	up.visit.drained()
	up.Flush()
}

func (up *local) done() <-chan struct{}         { return up.ended }
func (up *local) close(reason transport.Reason) { up.visit.end(reason) }

// Queue strikes off the requests that frames answer.
func (up *local) Queue(frames []byte) {
	for len(frames) > 0 {
		size := transport.PrefixBytes + int(binary.BigEndian.Uint32(frames))
		up.link.ledger.deliver(frames[:size])
		frames = frames[size:]
	}
}
