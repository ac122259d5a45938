// Package alert tests rules against the complete minutes of a set of shards, and tells
// Alertmanager and webhooks what fires and recovers.
//
// In each round the shards that have rules ask each other who is there, and the first by
// name evaluates. It collects their ledgers before, and hands its own out after.
package alert

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/monitor/shard"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/web/api"
)

const (
	stateVersion = 1
	// maxMissed minutes are tested after an outage.
	maxMissed = 60
)

// state is what shards exchange, and what each keeps in a file, as JSON.
type state struct {
	Version int            `json:"version"`
	Last    api.Evaluation `json:"last"`
	Records ledger         `json:"records"`
	// Tested is the end of the latest minute that any shard has tested.
	Tested time.Time `json:"tested,omitzero"`
}

// standing is what a shard says of itself before a round.
type standing struct {
	HasRules, Evaluating bool
	TakingSince          time.Time
}

const (
	callStanding = shard.Call[peer.None, standing]("alerts/standing")
	callPull     = shard.Call[peer.None, state]("alerts/pull")
	callPush     = shard.Call[state, peer.None]("alerts/push")
)

// Options configure a Service.
type Options struct {
	// File keeps the alerts across restarts.
	File    string
	Monitor *monitor.Monitor
	Shards  *shard.Set
}

// Service is one shard's part in alerting. Any goroutine may call its methods.
type Service struct {
	env     env.Env
	opts    Options
	client  *http.Client
	metrics metrics
	opened  time.Time

	settings   atomic.Pointer[config.Alerts]
	configured chan struct{}
	evaluating atomic.Bool

	mu      sync.Mutex
	state   state
	unsaved bool
}

type metrics struct{ rounds, posts, failedPosts, dropped prometheus.Counter }

// Open returns a service without rules, which remembers the alerts in its file.
func Open(e env.Env, opts Options) (*Service, error) {
	s := &Service{
		env: e, opts: opts, opened: e.Clock.Now(), configured: make(chan struct{}, 1), state: state{Version: stateVersion, Records: ledger{}},
		// A redirect would turn the POST into a GET, whose success says nothing.
		client: &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	}
	s.settings.Store(&config.Alerts{})
	var saved state
	switch content, err := e.ReadFile(opts.File); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case json.Unmarshal(content, &saved) != nil:
		e.Log.Info("The file of alerts is damaged, so those that still fire may be announced again", "file", opts.File)
	case saved.Version != stateVersion:
		return nil, fmt.Errorf("%s has format %d, and this release reads format %d", opts.File, saved.Version, stateVersion)
	default:
		s.state.Records.merge(saved.Records, e.Clock.Now())
		s.state.Tested = saved.Tested
	}
	s.register(promauto.With(e.Metrics))
	callStanding.Handle(opts.Shards, func(context.Context, peer.None) (standing, error) { return s.standing(), nil })
	callPull.Handle(opts.Shards, func(context.Context, peer.None) (state, error) { return s.snapshot(), nil })
	callPush.Handle(opts.Shards, func(_ context.Context, theirs state) (peer.None, error) {
		s.adopt(theirs)
		return peer.None{}, nil
	})
	return s, nil
}

func (s *Service) register(f promauto.Factory) {
	counter := func(name, help string) prometheus.Counter {
		return f.NewCounter(prometheus.CounterOpts{Name: "millrace_alerts_" + name, Help: help})
	}
	s.metrics = metrics{
		rounds:      counter("evaluations_total", "Times that this shard tested the rules."),
		posts:       counter("notifications_total", "Requests that a receiver took."),
		failedPosts: counter("failed_notifications_total", "Requests that a receiver did not take."),
		dropped:     counter("dropped_total", "Times that an alert found no room."),
	}
	gauge := func(name, help string, read func() int) {
		f.NewGaugeFunc(prometheus.GaugeOpts{Name: "millrace_alerts_" + name, Help: help}, func() float64 {
			s.mu.Lock()
			defer s.mu.Unlock()
			return float64(read())
		})
	}
	gauge("firing", "Alerts that fire in the whole set.", func() int { return s.state.Records.firing() })
	gauge("problems", "Rules and receivers that failed in the last evaluation.", func() int { return len(s.state.Last.Problems) })
}

// Configure applies valid settings from the next round on.
func (s *Service) Configure(settings config.Alerts) {
	s.settings.Store(&settings)
	select {
	case s.configured <- struct{}{}:
	default:
	}
}

// List returns the alerts as of the last evaluation that this shard has heard of.
func (s *Service) List() api.Alerts {
	known := s.snapshot()
	list := api.Alerts{Evaluation: known.Last, Alerts: []api.Alert{}}
	for _, r := range known.Records.sorted() {
		list.Alerts = append(list.Alerts, r.Alert)
	}
	return list
}

// Run makes a round whenever a minute becomes complete, or at a shorter interval, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	for ctx.Err() == nil {
		delay, interval := s.settings.Load().Timing()
		now := s.env.Clock.Now()
		timer := s.env.Clock.NewTimer(now.Add(-delay).Truncate(interval).Add(interval + delay).Sub(now))
		select {
		case <-timer.Chan():
			s.round(ctx)
		case <-s.configured:
		case <-ctx.Done():
		}
		timer.Stop()
	}
}

func (s *Service) standing() standing {
	return standing{HasRules: len(s.settings.Load().Rules) > 0, Evaluating: s.evaluating.Load(), TakingSince: s.opts.Monitor.TakingSince()}
}

func (s *Service) round(ctx context.Context) {
	settings, shards, own := *s.settings.Load(), s.opts.Shards, s.standing()
	if !own.HasRules && s.snapshot().Records.settled() {
		s.rest()
		return
	}
	delay, _ := settings.Timing()
	now := s.env.Clock.Now().In(s.opts.Monitor.Location())
	r := &round{settings: settings, now: now, until: now.Add(-delay).Truncate(time.Minute), wholeSince: own.TakingSince}
	r.outcome = api.Evaluation{Evaluated: now.UTC(), Evaluator: shards.Name()}

	others, _ := callStanding.Ask(ctx, shards, peer.None{}, nil, nil)
	for _, other := range others {
		theirs := other.Reply
		switch {
		case other.Err != nil:
			r.outcome.MissingShards = append(r.outcome.MissingShards, other.Shard)
		case theirs.Evaluating, theirs.HasRules && !own.HasRules, theirs.HasRules == own.HasRules && other.Shard < shards.Name():
			return
		case theirs.TakingSince.After(r.wholeSince):
			r.wholeSince = theirs.TakingSince
		}
	}
	s.evaluating.Store(true)
	defer s.evaluating.Store(false)
	// A silent shard is waited for once, not for each rule.
	missing := r.outcome.MissingShards
	r.report = func(ctx context.Context, q monitor.Query) (api.Report, error) {
		report, err := shards.ReportWithout(ctx, q, r.outcome.MissingShards)
		r.outcome.MissingShards = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.outcome.MissingShards, report.MissingShards))))
		return report, err
	}
	ledgers, _ := callPull.Ask(ctx, shards, peer.None{}, missing, nil)
	for _, theirs := range ledgers {
		s.adopt(theirs.Reply)
	}
	known := s.snapshot()
	if r.records = known.Records; !known.Tested.IsZero() {
		r.missed = min(max(int(r.until.Sub(known.Tested)/time.Minute)-1, 0), maxMissed)
	}
	if r.missed > 0 && now.Sub(s.opened) < delay {
		return // clients have yet to send what they held during the outage
	}
	if r.evaluate(ctx); ctx.Err() != nil {
		return
	}
	// What has begun is finished, or a restart would announce it again.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*postTimeout)
	defer cancel()
	s.notify(ctx, r)
	s.conclude(r)
	_, _ = callPush.Ask(context.WithoutCancel(ctx), shards, s.snapshot(), missing, nil) // one that misses it is pulled from next time
}

func (s *Service) conclude(r *round) {
	s.metrics.rounds.Inc()
	if s.metrics.dropped.Add(float64(r.dropped)); r.dropped > 0 {
		r.outcome.Problems = append(r.outcome.Problems, fmt.Sprintf("more alerts fire than the limit of %d", MaxAlerts))
	}
	slices.Sort(r.outcome.Problems)
	if len(r.outcome.Problems) > 0 && !slices.Equal(r.outcome.Problems, s.snapshot().Last.Problems) {
		s.env.Log.Info("Alerting has problems", "problems", r.outcome.Problems)
	}
	s.adopt(state{Last: r.outcome, Records: r.records, Tested: r.until.UTC()})
}

// rest drops old recoveries. Minutes without rules are not owed to those that come later.
func (s *Service) rest() {
	s.mu.Lock()
	s.state.Tested, s.unsaved = time.Time{}, s.unsaved || !s.state.Tested.IsZero()
	s.mu.Unlock()
	s.adopt(state{})
}

func (s *Service) snapshot() state {
	s.mu.Lock()
	defer s.mu.Unlock()
	copied := s.state
	copied.Records = maps.Clone(copied.Records)
	return copied
}

// adopt takes what is newer in another state, and saves any change of an alert or of the minutes tested.
func (s *Service) adopt(other state) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.env.Clock.Now()
	if last := s.state.Last.Evaluated; other.Last.Evaluator != "" && (!other.Last.Evaluated.Before(last) || last.After(now)) {
		s.state.Last = other.Last
	}
	if tested := s.state.Tested; other.Tested.After(tested) || tested.After(now) {
		s.state.Tested, s.unsaved = other.Tested, true
	}
	if s.unsaved = s.state.Records.merge(other.Records, now) || s.unsaved; !s.unsaved {
		return
	}
	content, err := json.Marshal(state{Version: stateVersion, Records: s.state.Records, Tested: s.state.Tested})
	if err = cmp.Or(err, s.env.ReplaceFile(s.opts.File, content)); err != nil {
		s.env.Log.Error(err, "The alerts cannot be saved, so a restart may announce them again")
	}
	s.unsaved = err != nil
}
