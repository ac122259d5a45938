package cluster

import (
	"context"
	"errors"

	"github.com/millrace/millrace/dataplane/replica/peer"
)

// callReply answers false if the client is not connected to the callee.
const callReply = peer.Call[Reply, bool]("cluster/reply")

// ErrNoRequester means that the client for which a Reply is meant is not connected.
var ErrNoRequester = errors.New("it is not connected")

// Reply is a responder's answer, on its way to the client that made the request.
type Reply struct {
	Client  string
	Payload []byte
}

// A ReplyTaker returns when the client has confirmed a reply, or else an error that may be ErrNoRequester.
type ReplyTaker func(context.Context, Reply) error

// TakeReplies lets other groups, for the rest of this term, pass on replies to this one's clients.
func (s *Service) TakeReplies(take ReplyTaker) {
	if t := s.role.Load().term; t != nil {
		t.replies.Store(&take)
	}
}

func (t *term) takeReply(ctx context.Context, reply Reply) (bool, error) {
	take := t.replies.Load()
	if take == nil {
		return false, nil
	}
	if err := (*take)(ctx, reply); !errors.Is(err, ErrNoRequester) {
		return true, err
	}
	return false, nil
}

// PassReply offers a reply to one other group after another, since its client may be connected to several.
func (s *Service) PassReply(reply Reply) error {
	t := s.role.Load().term
	if t == nil || !t.enter() {
		return errNoLeader
	}
	defer t.running.Done()
	failure := ErrNoRequester
	d, _ := t.directory()
	for _, g := range t.others(d) {
		switch taken, err := call(t.ctx, t, callReply, g.PeerAddress, reply); {
		case err != nil:
			failure = err
		case taken:
			return nil
		}
	}
	return failure
}
