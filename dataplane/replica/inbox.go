package replica

import (
	"sync"

	"github.com/millrace/millrace/dataplane/replica/peer"
)

// Past these limits envelopes are dropped, which Raft makes good. They are above what
// a leader has in flight, so they are reached only while the disk is stalled.
const (
	maxInboxBytes     = 4 * maxInFlightBytes
	maxInboxEnvelopes = 16_384
)

// inbox holds what has arrived since the last turn.
type inbox struct {
	mu        sync.Mutex
	envelopes []peer.Envelope
	bytes     int
	gone      []peer.ID
}

// Deliver implements peer.Mailbox.
func (s *Seat) Deliver(e peer.Envelope) {
	defer s.Wake()
	in := &s.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.bytes < maxInboxBytes && len(in.envelopes) < maxInboxEnvelopes {
		in.envelopes = append(in.envelopes, e)
		for _, entry := range e.Message.GetEntries() {
			in.bytes += len(entry.GetData())
		}
	}
}

// Disconnected implements peer.Mailbox.
func (s *Seat) Disconnected(from peer.ID) {
	in := &s.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.gone) < MaxMembers {
		in.gone = append(in.gone, from)
	}
}

func (in *inbox) take() (envelopes []peer.Envelope, gone []peer.ID) {
	in.mu.Lock()
	defer in.mu.Unlock()
	envelopes, gone = in.envelopes, in.gone
	in.envelopes, in.gone, in.bytes = nil, nil, 0
	return envelopes, gone
}
