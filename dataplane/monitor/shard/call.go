package shard

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/dataplane/replica/peer"
)

// Call is the name of a request between shards, with its types.
type Call[Request, Reply any] string

// addressed names the shard that is meant. Two names that lead to one server would otherwise double its counts.
type addressed[Request any] struct {
	To      string
	Request Request
}

// Answer is one shard's.
type Answer[Reply any] struct {
	Shard string
	Reply Reply
	Err   error
}

func (c Call[Request, Reply]) onPeerPort() peer.Call[addressed[Request], Reply] {
	return peer.Call[addressed[Request], Reply]("monitor/" + c)
}

// Handle makes this shard answer the others.
func (c Call[Request, Reply]) Handle(s *Set, answer func(context.Context, Request) (Reply, error)) {
	if s.opts.Port == nil {
		return
	}
	c.onPeerPort().Handle(s.opts.Port, func(ctx context.Context, a addressed[Request]) (reply Reply, err error) {
		if a.To != s.Name() {
			return reply, fmt.Errorf("the server at its address is called %s", s.Name())
		}
		return answer(ctx, a.Request)
	})
}

func (c Call[Request, Reply]) do(ctx context.Context, s *Set, name, address string, request Request) (reply Reply, err error) {
	if err = errNoPeerPort; s.opts.Peers != nil {
		reply, err = c.onPeerPort().Do(ctx, s.opts.Peers, address, addressed[Request]{name, request})
	}
	if err != nil {
		s.unanswered.Inc()
	}
	return reply, err
}

// Ask makes the call to every other shard but those to skip, and returns their answers in order of name.
// Meanwhile it runs own, if that is not nil, and gives up if that fails. Shards do like work, so
// the others get twice as long as own took, and the set's patience on top.
func (c Call[Request, Reply]) Ask(ctx context.Context, s *Set, request Request, skip []string, own func() error) ([]Answer[Reply], error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	addresses := *s.others.Load()
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(addresses)), func(name string) bool { return slices.Contains(skip, name) })
	answers := make([]Answer[Reply], len(names))
	var calls sync.WaitGroup
	for i, name := range names {
		calls.Go(func() {
			answers[i].Shard = name
			answers[i].Reply, answers[i].Err = c.do(ctx, s, name, addresses[name], request)
		})
	}
	began := time.Now()
	if own != nil {
		if err := own(); err != nil {
			return nil, err
		}
	}
	deadline := time.AfterFunc(time.Since(began)+s.opts.Patience, func() { cancel(errTooSlow) })
	defer deadline.Stop()
	calls.Wait()
	return answers, nil
}

var (
	errTooSlow    = errors.New("it took too long")
	errNoPeerPort = errors.New("this server was started without peerTLS, and needs a restart")
)
