package relay

import (
	"errors"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/transport"
)

// These wait on clients and on the leader, so they run on real time whatever the Env's clock.
const (
	// lastCall lets a client that has just had a poll answered send the next, and be refused.
	lastCall = 100 * time.Millisecond
	// A connection has lullWait to be idle for a lull, and then closeWait for its last replies.
	lull      = 20 * time.Millisecond
	lullWait  = time.Second
	closeWait = time.Second
	// dismissalWait is how long a client has to close a connection itself.
	dismissalWait = 500 * time.Millisecond
)

// Close ends every connection, at a moment when that costs its client least. The ports must
// be closed already, so that a client that dials again reaches another member.
//
// Not every client notices that a request has been cut off, and an error would make it spend
// its retries on this connection. So it is served until there is a lull, if one comes. After
// that its requests have no effect, and it is left to repeat them elsewhere.
func (r *Relay) Close() {
	r.mu.Lock()
	r.stopping = true
	r.mu.Unlock()
	links, polled := r.allLinks(), false
	for _, l := range links {
		polled = l.windDown() || polled
	}
	if polled {
		time.Sleep(lastCall)
	}
	// A member that still leads has nobody to leave its clients to, and no count of their writes.
	if r.route.Load().term == nil {
		links = closeWhenIdle(links, lull, lullWait)
	}

	for _, l := range links {
		l.end(errStopping)
	}
	r.turn.Lock()
	r.closed = true
	r.resign()
	r.turn.Unlock()
	for _, l := range closeWhenIdle(links, 0, closeWait) {
		l.mu.Lock()
		l.dismiss(transport.ReasonShutdown)
		l.mu.Unlock()
	}
	for began := time.Now(); len(r.allLinks()) > 0 && time.Since(began) < dismissalWait; {
		time.Sleep(time.Millisecond)
	}
	r.stop()
	r.running.Wait()
}

// closeWhenIdle returns the links that are still open when its patience ends.
func closeWhenIdle(links []*link, idle, patience time.Duration) []*link {
	for began := time.Now(); ; time.Sleep(time.Millisecond) {
		links = slices.DeleteFunc(links, func(l *link) bool { return l.closeIfIdle(idle) })
		if len(links) == 0 || time.Since(began) > patience {
			return links
		}
	}
}

// windDown refuses polls from now on, and reports whether the client has made any.
func (l *link) windDown() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.leaving, l.stirred = true, true
	l.ledger.refuse(errStopping, func(q *request) bool { return q.Kind == Poll })
	return l.polled
}

func (l *link) closeIfIdle(idle time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	// A member that has just come to lead takes writes that the ledger does not see. A client that
	// can be redirected loses nothing by staying, and no longer watches a connection that it has left.
	_, leading := l.up.(*local)
	busy := l.ledger.awaited() || l.ending == nil && (leading || l.movable)
	if busy || l.stirred {
		l.stirred, l.busyAt = false, time.Now()
	}
	if busy || time.Since(l.busyAt) < idle {
		return false
	}
	l.ending = errStopping
	l.dismiss(transport.ReasonShutdown)
	return true
}

// dismiss closes the connection, through the client if that can be done. It needs mu.
func (l *link) dismiss(reason transport.Reason) {
	if l.dismissal == nil {
		l.client.Close(reason)
		return
	}
	l.client.Queue(l.dismissal)
	l.client.Flush()
	time.AfterFunc(dismissalWait, func() { l.client.Close(reason) })
}

// end stops taking requests, and reports whether that is news.
func (l *link) end(cause error) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	news := l.ending == nil
	if news {
		l.ending = cause
		l.direct.Store(nil)
	}
	return news
}

// giveUp tells the client why it is not served, and sends it elsewhere.
func (l *link) giveUp() {
	if l.end(errNoLeader) {
		l.ledger.refuse(errNoLeader, func(*request) bool { return true })
		time.AfterFunc(lastCall, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.dismiss(ReasonNoLeader)
		})
	}
}

// turnAway reports whether a link that is about to close has dealt with q. It needs mu.
func (l *link) turnAway(q *request) bool {
	switch {
	case l.leaving && q.Movable && (q.Kind == Write || q.Kind == Poll):
		l.client.Queue(l.relay.opts.Protocol.Redirect(q.frame[transport.PrefixBytes:]))
	case errors.Is(l.ending, errNoLeader):
		l.ledger.tell(q, errNoLeader)
	case l.leaving && q.Kind == Poll:
		l.ledger.tell(q, errStopping)
	default:
		return l.ending != nil
	}
	return true
}
