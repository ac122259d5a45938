package remoting

import (
	"fmt"

	"github.com/millrace/millrace/dataplane/transport"
)

// The reasons for which the call layer closes a connection.
//
//nolint:errname // A Reason is a label first, and an error by the way.
const (
	ReasonMalformed  transport.Reason = "malformed_command"
	ReasonOverloaded transport.Reason = "executor_full"
)

// session is the receiving side of a Peer. It runs on the event loop.
type session[S any] struct {
	peer    *Peer[S]
	command Command
}

func (s *session[S]) Frame(payload []byte) error {
	c := &s.command
	if err := c.Decode(payload); err != nil {
		return fmt.Errorf("%w: %w", ReasonMalformed, err)
	}
	if c.IsReply() {
		s.peer.deliver(c)
	} else {
		s.peer.dispatch(c)
	}
	return nil
}

func (s *session[S]) Drained() {
	// Views left in the command would keep a large frame's memory alive.
	fields := s.command.Fields
	clear(fields[:cap(fields)])
	s.command = Command{Fields: fields}
	if drained := s.peer.endpoint.opts.Drained; drained != nil {
		drained(s.peer)
	}
}

func (s *session[S]) Closed(reason transport.Reason) {
	s.peer.abandonCalls(reason)
	if closed := s.peer.endpoint.opts.Closed; closed != nil {
		closed(s.peer, reason)
	}
}

func (p *Peer[S]) dispatch(request *Command) {
	e := p.endpoint
	r, known := e.routes[request.Code]
	if known {
		request.Code = r.code
	} else {
		r = e.fallback
	}
	r.requests.Inc()

	if err := p.before(e.opts.ServeHooks, request); err != nil {
		e.metrics.refused.WithLabelValues("hook").Inc()
		p.finish(request, err)
		return
	}
	if r.executor == nil {
		p.finish(request, r.processor(p, request))
	} else if !r.executor.submit(p, r.processor, request) {
		e.metrics.refused.WithLabelValues("executor_full").Inc()
		p.finish(request, r.executor.refusal)
	}
}

// finish ends the serving of a request.
func (p *Peer[S]) finish(request *Command, err error) {
	if err != nil {
		p.Fail(request.Ticket(), err)
	}
	p.after(p.endpoint.opts.ServeHooks, request, nil, err)
}

func (p *Peer[S]) before(hooks []Hook[S], request *Command) error {
	for _, h := range hooks {
		if h.Before != nil {
			if err := h.Before(p, request); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Peer[S]) after(hooks []Hook[S], request, reply *Command, err error) {
	for _, h := range hooks {
		if h.After != nil {
			h.After(p, request, reply, err)
		}
	}
}
