package cluster

import (
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/dataplane/cluster/catalogue"
)

// maxSeedDelay is long, because a seed may be the address of a group that has long since left.
const maxSeedDelay = 5 * time.Second

// callSeeds introduces the group to each seed once; links take over from there.
func (t *term) callSeeds() {
	if self, _ := t.self(); self.State == catalogue.Removed {
		return
	}
	var calls sync.WaitGroup
	for _, address := range t.opts.Seeds {
		calls.Go(func() { t.callSeed(address) })
	}
	calls.Wait()
	t.introduced.Store(t.ctx.Err() == nil)
}

// callSeed returns when the seed has answered, or the term is over.
func (t *term) callSeed(address string) {
	var request exchangeRequest
	for delay := redialDelay; ; {
		self, _ := t.self()
		request.OfferOnly = self.State != catalogue.Joining
		reply, err := t.ask(address, request)
		if err == nil {
			err = t.absorb(reply)
		}
		t.note("seed "+address, err)
		switch {
		case err == nil && !reply.More:
			return
		case err == nil:
			request.To, request.After = reply.ID, reply.Through
		case t.sleep(delay, nil):
			delay = min(2*delay, maxSeedDelay)
			request = exchangeRequest{}
		default:
			return
		}
	}
}

// founding reports whether there is no catalogue to wait for: every seed of every known group has
// answered. A seed that is itself joining proves nothing, since one of its own may be down.
func (t *term) founding() bool {
	if !t.introduced.Load() {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	// Under the lock, so that the directory has the seeds of each group that counts as introduced.
	d, _ := t.directory()
	return !slices.ContainsFunc(d.Present(), func(g catalogue.Group) bool {
		l := t.links[g.ID]
		return g.ID != t.id && (l == nil || !l.introduced)
	})
}
