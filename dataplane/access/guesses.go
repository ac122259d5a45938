package access

import (
	"net/netip"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
)

const (
	// A source may be wrong about a user's secret guessBurst times, and then once in guessEvery.
	guessBurst = 20
	guessEvery = time.Second
	// maxGuessers are remembered. Past that, a new one takes the place of any other.
	maxGuessers = 50_000
)

// guesser is a key, as tried from one IPv4 address or IPv6 network. The same key from elsewhere
// is another guesser, so that a stranger locks nobody out.
type guesser struct {
	key  string
	from netip.Prefix
}

// guesses bounds wrong secrets.
type guesses struct {
	refused *prometheus.CounterVec

	mu      sync.Mutex
	allowed map[guesser]*rate.Limiter
}

func newGuesses() *guesses {
	g := &guesses{allowed: map[guesser]*rate.Limiter{}, refused: prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "millrace_access_refused_credentials_total", Help: "Requests refused for their key or secret.",
	}, []string{"reason"})}
	g.refused.WithLabelValues("wrong")
	g.refused.WithLabelValues("too_many")
	return g
}

// judge refuses even a right secret past the limit, or its answer would still tell.
func (g *guesses) judge(key string, right bool, from netip.Addr, now time.Time) bool {
	from = from.Unmap()
	network, _ := from.Prefix(min(from.BitLen(), 64)) // the length is in range
	who := guesser{key, network}
	g.mu.Lock()
	defer g.mu.Unlock()
	allowed := g.allowed[who]
	switch {
	case allowed != nil && allowed.TokensAt(now) < 1:
		g.refused.WithLabelValues("too_many").Inc()
		return false
	case right:
		return true
	case allowed == nil:
		for other := range g.allowed {
			if len(g.allowed) < maxGuessers {
				break
			}
			delete(g.allowed, other)
		}
		allowed = rate.NewLimiter(rate.Every(guessEvery), guessBurst)
		g.allowed[who] = allowed
	}
	allowed.AllowN(now, 1)
	g.refused.WithLabelValues("wrong").Inc()
	return false
}

// Prove takes the outcome of testing a secret for a key from Credentials, which is empty if that is unknown.
func (p Policy) Prove(key string, right bool, from netip.Addr, now time.Time) error {
	if p.live == nil || !p.live.guesses.judge(key, right && key != "", from, now) {
		return ErrCredentials
	}
	return nil
}

// Metrics counts the credentials that were refused.
func (p Policy) Metrics() prometheus.Collector { return p.live.guesses.refused }
