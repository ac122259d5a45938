package alert_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/monitor/alert"
	"github.com/millrace/millrace/dataplane/monitor/shard/shardtest"
	"github.com/millrace/millrace/dataplane/protocol/cat/cattest"
	"github.com/millrace/millrace/dataplane/web/api"
)

var noon = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)

// hook is a webhook that remembers what it took.
type hook struct {
	url  string
	down atomic.Bool

	mu    sync.Mutex
	taken []api.Alert
	token string
}

func newHook(t *testing.T) *hook {
	h := &hook{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if h.down.Load() {
			panic(http.ErrAbortHandler)
		}
		var body api.Notification
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&body))
		h.mu.Lock()
		defer h.mu.Unlock()
		h.taken, h.token = append(h.taken, body.Alerts...), r.Header.Get("Authorization")
	}))
	t.Cleanup(server.Close)
	h.url = server.URL + "/secret-path"
	return h
}

// news returns what has come since the last call.
func (h *hook) news() (lines []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, a := range h.taken {
		lines = append(lines, strings.TrimSpace(strings.Join([]string{a.State, a.Alert, a.Level, a.Domain, a.Machine}, " ")))
	}
	h.taken = nil
	slices.Sort(lines)
	return lines
}

// set is shards that began at noon, with alerts that go to one webhook.
type set struct {
	t        *testing.T
	clock    *clockwork.FakeClock
	shards   []*shardtest.Shard
	services []*alert.Service // nil while a shard is down
	settings config.Alerts
	hook     *hook
}

func newSet(t *testing.T, shards int, rules string) *set {
	t.Parallel()
	s := &set{t: t, clock: clockwork.NewFakeClockAt(noon), hook: newHook(t), services: make([]*alert.Service, shards)}
	s.shards = shardtest.Start(t, s.clock, shards)
	c := config.Default()
	require.NoError(t, c.Read(strings.NewReader("monitor: {alerts: {delay: 0s, rules: ["+rules+"]}}")))
	require.NoError(t, c.Validate())
	s.settings = c.Monitor.Alerts
	s.settings.Receivers = []config.Receiver{{Name: "hook", Webhook: s.hook.url}}
	for i := range shards {
		s.open(i)
	}
	return s
}

func (s *set) open(i int) {
	service, err := alert.Open(s.shards[i].Env, alert.Options{File: "monitor/alerts.json", Monitor: s.shards[i].Monitor, Shards: s.shards[i].Set})
	require.NoError(s.t, err)
	s.services[i] = service
}

func (s *set) stop(i int) {
	s.shards[i].Stop()
	s.services[i] = nil
}

func (s *set) restart(i int) {
	s.shards[i].Restart()
	s.open(i)
}

// send gives a shard one tree of the running minute for each node.
func (s *set) send(shard int, domain, ip string, nodes ...cattest.Node) {
	var trees []cattest.Tree
	for _, n := range nodes {
		n.At = s.clock.Now()
		trees = append(trees, cattest.Tree{Domain: domain, IP: ip, ID: "id-of-" + n.Status, Root: n})
	}
	s.shards[shard].Send(trees...)
}

// pay sends calls of the shop, of which some fail.
func (s *set) pay(shard, good, bad int) {
	calls := func(n int, status string) []cattest.Node {
		return slices.Repeat([]cattest.Node{{Type: "URL", Name: "/pay", Status: status}}, n)
	}
	s.send(shard, "shop", "192.0.2.1", slices.Concat(calls(good, "0"), calls(bad, "500"))...)
}

// minute ends the running minute, has every shard make its round at once, and checks what the webhook is told.
func (s *set) minute(want ...string) {
	s.t.Helper()
	s.clock.Advance(time.Minute)
	running := slices.DeleteFunc(slices.Clone(s.services), func(service *alert.Service) bool { return service == nil })
	for _, service := range running {
		service.Configure(s.settings)
	}
	var rounds sync.WaitGroup
	for _, service := range running {
		rounds.Go(func() { service.Round(s.t.Context()) })
	}
	rounds.Wait()
	require.Equal(s.t, want, s.hook.news())
}
