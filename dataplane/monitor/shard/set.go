// Package shard makes several monitors answer as one. Any of them takes any tree, so a
// query asks all and merges. They talk over the peer port, which knows nothing of users:
// the shard that a user has asked checks the user's rights.
package shard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/monitor/trace"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/web/api"
)

// maxTraces are put together at once, and the others wait.
const maxTraces = 4

// Options configure a Set.
type Options struct {
	// Name is this shard's.
	Name    string
	Monitor *monitor.Monitor
	// Port and Peers are nil on a server without a peer port.
	Port  *peer.Server
	Peers *peer.Client
	// Patience is how long a silent shard holds an answer up, in real time. The default, 5 s,
	// lets one whose analyzers are behind say so.
	Patience time.Duration
	// Withdraw, if set, sees clients off before the shard stops taking trees in order to leave.
	Withdraw func(context.Context)
}

// Set is one shard's view of them all. Any goroutine may call its methods.
type Set struct {
	opts       Options
	others     atomic.Pointer[map[string]string]
	traces     chan struct{}
	unanswered prometheus.Counter
	log        logr.Logger

	leaving   atomic.Pointer[[]string]
	withdrawn atomic.Bool
	progress  atomic.Pointer[string]
}

// part is a shard's share of a report.
type part struct {
	Result   []byte
	TooLarge bool
	// Share is the shard's own, and Inherited are those of others that Result includes.
	Share     monitor.Share
	Inherited []monitor.Share
}

const (
	callReport = Call[monitor.Query, part]("report")
	callFind   = Call[trace.Request, trace.Found]("find")
)

// NewSet returns a set of one shard.
func NewSet(e env.Env, opts Options) *Set {
	opts.Patience = cmp.Or(opts.Patience, 5*time.Second)
	s := &Set{opts: opts, log: e.Log, traces: make(chan struct{}, maxTraces)}
	s.unanswered = promauto.With(e.Metrics).NewCounter(prometheus.CounterOpts{
		Name: "millrace_monitor_shard_failures_total", Help: "Calls that another shard did not answer.",
	})
	s.SetShards(nil)
	s.SetLeaving(nil)
	s.progress.Store(new("looking for an heir"))
	callOffer.Handle(s, s.offer)
	callInherit.Handle(s, opts.Monitor.Inherit)
	callReport.Handle(s, s.ownPart)
	callFind.Handle(s, s.findOwn)
	return s
}

// Name returns this shard's.
func (s *Set) Name() string { return s.opts.Name }

// SetShards gives the host:port of each shard's peer port, by name.
func (s *Set) SetShards(addresses map[string]string) {
	others := maps.Clone(addresses)
	delete(others, s.Name())
	s.others.Store(&others)
}

// Report answers a query from the trees of every shard, or names those that it lacks.
func (s *Set) Report(ctx context.Context, q monitor.Query) (api.Report, error) {
	return s.ReportWithout(ctx, q, nil)
}

// ReportWithout is Report for a caller that knows some shards to be down, and will not wait for them again.
func (s *Set) ReportWithout(ctx context.Context, q monitor.Query, down []string) (api.Report, error) {
	q, err := s.opts.Monitor.Resolve(q)
	if err != nil {
		return api.Report{}, err
	}
	var result *monitor.Result
	answers, err := callReport.Ask(ctx, s, q, down, func() (err error) {
		result, err = s.opts.Monitor.Local(ctx, q)
		return err
	})
	if err != nil {
		return api.Report{}, err
	}
	for _, name := range down {
		result.Missing(name, errors.New("it is down"))
	}
	// A shard that is leaving answers too, since its heir may have answered just before it took over.
	inherited := result.Inherited()
	for _, a := range answers {
		inherited = append(inherited, a.Reply.Inherited...)
	}
	if slices.Contains(inherited, s.opts.Monitor.Share()) {
		result.Clear()
	}
	for _, a := range answers {
		if slices.Contains(inherited, a.Reply.Share) {
			continue
		}
		if a.Err == nil && !a.Reply.TooLarge {
			a.Err = result.Merge(a.Shard, a.Reply.Result)
		}
		if a.Reply.TooLarge || errors.Is(a.Err, monitor.ErrAnswerTooLarge) {
			return api.Report{}, monitor.ErrAnswerTooLarge
		} else if a.Err != nil {
			result.Missing(a.Shard, a.Err)
		}
	}
	return result.Report(), nil
}

func (s *Set) ownPart(ctx context.Context, q monitor.Query) (part, error) {
	switch result, err := s.opts.Monitor.Local(ctx, q); {
	case errors.Is(err, monitor.ErrAnswerTooLarge):
		return part{TooLarge: true}, nil
	case err != nil:
		return part{}, err
	default:
		return part{Result: result.Encode(nil), Share: s.opts.Monitor.Share(), Inherited: result.Inherited()}, nil
	}
}

// Trace returns the trees with an id and the rest of their requests, from every shard, but
// none of a domain that mayRead refuses.
func (s *Set) Trace(ctx context.Context, id string, mayRead func(domain string) bool) (api.Trace, error) {
	select {
	case s.traces <- struct{}{}:
		defer func() { <-s.traces }()
	case <-ctx.Done():
		return api.Trace{}, ctx.Err()
	}
	var missing []string // a shard is waited for once, not in each round
	return trace.Gather(ctx, func(ctx context.Context, request trace.Request) (found trace.Found, _ error) {
		answers, err := callFind.Ask(ctx, s, request, missing, func() (err error) {
			found, err = s.findOwn(ctx, request)
			return err
		})
		for _, a := range answers {
			if a.Err != nil {
				missing = append(missing, a.Shard)
				a.Reply = trace.Found{Gaps: []string{fmt.Sprintf("%s did not answer: %v", a.Shard, a.Err)}}
			}
			found.Hits, found.Gaps = append(found.Hits, a.Reply.Hits...), append(found.Gaps, a.Reply.Gaps...)
			found.More = found.More || a.Reply.More
		}
		found.MissingShards = missing
		return found, err
	}, id, mayRead)
}

func (s *Set) findOwn(ctx context.Context, request trace.Request) (trace.Found, error) {
	request.Shard = s.Name()
	return s.opts.Monitor.Find(ctx, request)
}
