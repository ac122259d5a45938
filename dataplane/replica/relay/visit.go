package relay

import (
	"fmt"
	"maps"
	"net/netip"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/dataplane/transport"
)

// deposedWait is how long a session that has found its member deposed waits for the term to end.
const deposedWait = time.Second

// term is one spell of this member as the leader.
type term struct {
	relay  *Relay
	settle func()

	mu     sync.Mutex
	visits map[*Visit]struct{}
	over   bool
}

// open starts v's session, or reports false if the term is over.
func (t *term) open(v *Visit) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.over {
		return false
	}
	v.term = t
	v.session = t.relay.opts.Protocol.Serve(v)
	t.visits[v] = struct{}{}
	return true
}

// end lets every session finish before any is closed, so that no reply is lost.
func (t *term) end() {
	t.mu.Lock()
	t.over = true
	visits := slices.Collect(maps.Keys(t.visits))
	t.mu.Unlock()
	for _, v := range visits {
		v.paused.Store(true)
	}
	for _, v := range visits {
		v.drained() // which also waits for a frame that is being served
	}
	t.settle()
	for _, v := range visits {
		v.end(ReasonMoved)
	}
}

// Visit is a client's connection as the leader's session sees it, whichever member accepted it.
type Visit struct {
	transport.Conn
	Origin Origin
	// Relayed is set if another member accepted it.
	Relayed bool
	// Writes takes the replies to writes, which need no looking at on their way.
	Writes transport.Conn

	term *term
	// ended is called once, after the session's Closed.
	ended func(transport.Reason)
	// paused is never cleared.
	paused atomic.Bool

	// mu stands in for the event loop. session is nil after the end.
	mu      sync.Mutex
	session transport.Session
}

// RemoteAddr is the client's own address.
func (v *Visit) RemoteAddr() netip.AddrPort { return v.Origin.Remote }

// LocalAddr is the address that the client reached.
func (v *Visit) LocalAddr() netip.AddrPort { return v.Origin.Local }

// Close closes the client's connection, unless the reason is ReasonMoved.
func (v *Visit) Close(reason transport.Reason) {
	switch {
	case v.paused.Swap(true):
	case reason == ReasonMoved:
		v.term.relay.env.Clock.AfterFunc(deposedWait, func() { v.end(reason) })
	default:
		go v.end(reason) // the caller may hold mu
	}
}

// take gives the session a payload, which it may change, unless the visit is paused.
func (v *Visit) take(payload []byte) (taken bool) {
	v.mu.Lock()
	defer v.unlock()
	if taken = !v.paused.Load(); taken {
		if err := v.session.Frame(payload); err != nil {
			v.term.relay.env.Log.V(1).Info("Closing a connection", "remote", v.RemoteAddr(), "cause", err.Error())
			v.Close(transport.ReasonOf(err))
		}
	}
	return taken
}

func (v *Visit) drained() {
	v.mu.Lock()
	defer v.unlock()
	if v.session != nil {
		v.session.Drained()
	}
}

// unlock also confines a session's panic to its own connection.
func (v *Visit) unlock() {
	v.mu.Unlock()
	if p := recover(); p != nil {
		v.term.relay.env.Log.Error(fmt.Errorf("%v", p), "A session panicked", "remote", v.RemoteAddr(), "stack", string(debug.Stack()))
		v.Close(transport.ReasonPanic)
	}
}

func (v *Visit) end(reason transport.Reason) {
	v.paused.Store(true)
	v.mu.Lock()
	defer v.unlock()
	session := v.session
	if session == nil {
		return
	}
	v.session = nil
	defer func() {
		v.ended(reason)
		v.term.mu.Lock()
		defer v.term.mu.Unlock()
		delete(v.term.visits, v)
	}()
	session.Closed(reason)
}
