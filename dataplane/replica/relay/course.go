package relay

import "time"

const (
	// redialDelay follows a failure to reach a leader, unless another is named first.
	redialDelay = 25 * time.Millisecond
	// partingWait lets the last replies of a leader that has handed over arrive, so that
	// their requests are not carried out twice.
	partingWait = 100 * time.Millisecond
)

// run takes the link from leader to leader until it closes. up, if not nil, is attached already.
func (l *link) run(to *route, up upstream) {
	for {
		if up != nil {
			l.stay(to, up, nil)
			l.detach(up)
			l.pause(to)
		}
		if to, up = l.connect(); up == nil {
			return
		}
		if l.greet(to, up) {
			l.attach(up)
		} else {
			up.close(ReasonMoved)
		}
	}
}

// connect waits until there is something to say and a leader to hear it. It returns nil once the link has closed.
func (l *link) connect() (*route, upstream) {
	for l.open.Err() == nil {
		to := l.relay.route.Load()
		switch {
		case !l.ledger.needsLeader():
			select {
			case <-l.needed:
			case <-l.open.Done():
			}
			continue
		case to.term != nil:
			if up := l.enter(to.term); up != nil {
				return to, up
			}
		case to.known() && l.relay.opts.Client != nil:
			up, err := l.dial(to)
			if err == nil {
				return to, up
			}
			l.relay.metrics.failedDials.Inc()
			l.relay.env.Log.V(1).Info("Cannot relay to the leader", "leader", to.leader.Name, "cause", err.Error())
		}
		l.pause(to)
	}
	return nil, nil
}

func (l *link) pause(last *route) {
	var retry <-chan time.Time
	if last.known() {
		retry = l.relay.env.Clock.After(redialDelay)
	}
	select {
	case <-retry:
	case <-last.current.Done():
	case <-l.open.Done():
	}
}

// greet tells a new leader who the client is, and waits until it knows.
func (l *link) greet(to *route, up upstream) bool {
	q := l.ledger.expectGreeting()
	if q == nil {
		return true
	}
	up.send(q.frame)
	up.flush()
	return l.stay(to, up, q.answered)
}

// stay waits for until, and reports false if the time with up is over first. An election
// alone does not end that, since it often leaves the leader in place.
func (l *link) stay(to *route, up upstream, until <-chan struct{}) bool {
	var parting <-chan time.Time
	// A term ends its own visits, once they have been answered.
	changed := to.current.Done()
	if to.term != nil {
		changed = nil
	}
	for {
		select {
		case <-until:
			return true
		case <-changed:
			now := l.relay.route.Load()
			if changed = now.current.Done(); now.known() && now.leader != to.leader {
				changed, parting = nil, l.relay.env.Clock.After(partingWait)
			}
		case <-parting:
			return false
		case <-up.done():
			return false
		case <-l.open.Done():
			return false
		}
	}
}

// attach sends up what was held, and all that follows.
func (l *link) attach(up upstream) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open.Err() != nil {
		return
	}
	l.up = up
	for _, q := range l.ledger.takeHeld() {
		l.forward(q)
	}
	up.flush()
	if own, ok := up.(*local); ok && l.ending == nil {
		l.direct.Store(own.visit)
	}
}

func (l *link) detach(up upstream) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.direct.Store(nil)
	l.up = nil
	up.close(ReasonMoved)
	l.ledger.recall()
}
