package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/replica/peer"
)

const (
	keepInterval = 100 * time.Millisecond
	// retryInterval follows a step that could not be taken.
	retryInterval = 250 * time.Millisecond
	askTimeout    = time.Second
	// logInterval bounds the log lines of a wait whose reason keeps changing.
	logInterval = 2 * time.Second
	// fetchTimeout is for a call that reads the peer's disk.
	fetchTimeout = 30 * time.Second
)

// keeper is the state of Keep.
type keeper struct {
	// trimmed is set if the leader no longer has the entry after index trimmedAfter.
	trimmed      bool
	trimmedAfter uint64
	transfer     *transfer
	// copiedAt is when a transfer last moved, or the seat was opened.
	copiedAt time.Time
	// unanswered is the first failure to reach a peer in this step.
	unanswered error
	// logged is the last reason for waiting that went to the log, at loggedAt.
	logged   string
	loggedAt time.Time
	// renamed is set once a removed member has taken its new id.
	renamed bool
}

// outrun reports whether only a copy can move the member on.
func (k *keeper) outrun(self peer.Info) bool { return k.trimmed && k.trimmedAfter == self.Applied }

// waitError is a reason to try again later, in words for the owner.
type waitError struct{ error }

func waitf(format string, args ...any) error { return waitError{fmt.Errorf(format, args...)} }

// Keep takes one step towards being a whole voter of a group: founding or joining it,
// learning what a loss may have cost, catching up, or replacing damaged state. It returns
// how long to wait until the next. An error means that the disk has failed.
func (s *Seat) Keep(ctx context.Context) (time.Duration, error) {
	s.exports.expire(s)
	k := &s.keeper
	k.unanswered = nil
	pause, err := s.keep(ctx)
	waiting := ""
	if reason, ok := errors.AsType[waitError](err); ok {
		waiting, pause, err = reason.Error(), retryInterval, nil
		if k.unanswered != nil {
			waiting += fmt.Sprintf(" (%v)", k.unanswered)
		}
	}
	if waiting != k.logged && waiting != "" && ctx.Err() == nil && s.env.Clock.Since(k.loggedAt) >= logInterval {
		k.logged, k.loggedAt = waiting, s.env.Clock.Now()
		s.env.Log.Info("Waiting", "reason", waiting)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting = waiting
	s.publish()
	return pause, err
}

func (s *Seat) keep(ctx context.Context) (time.Duration, error) {
	s.mu.Lock()
	self := *s.publish()
	failed, behind, leaderless := false, false, true
	if r := s.replica; r != nil {
		failed, behind = s.reopens(r.failure), r.behind
		// A leader whose address is unknown is as good as none.
		leaderless = self.Leader.ID == 0 && (r.election.silence > electionTicks+jitterTicks || r.node.BasicStatus().Lead != 0)
	}
	s.mu.Unlock()
	follows := self.Role == peer.Follower && self.Leader.ID != 0

	switch {
	case failed:
		return 0, s.reopening(func() error {
			_ = s.closeReplica() // it fails for the reason at hand
			return s.openReplica()
		})
	case self.Removed:
		return 0, waitf("it was removed from its group; restart it to join again")
	case self.Group == "":
		return 0, s.seekGroup(ctx, self)
	case !self.Members.Has(self.Self.ID):
		return 0, s.rejoin(ctx, self)
	case self.Loss != peer.NoLoss && (!self.Bounded || leaderless):
		return 0, s.learnFloor(ctx, self)
	case leaderless:
		_, err := s.askAround(ctx, self)
		return 0, cmp.Or(err, waitf("no leader: a majority of %s must be up and reachable", names(self.Members.Voters())))
	case follows && !s.keeper.outrun(self) && (behind || self.Loss != peer.NoLoss):
		return s.fetchEntries(ctx, self)
	case follows && (s.keeper.outrun(self) || self.Damage != ""):
		return s.copyState(ctx, self)
	}
	return keepInterval, s.settle(ctx, self)
}

// settle does what is left once the member is whole.
func (s *Seat) settle(ctx context.Context, self peer.Info) error {
	if stored, _ := self.Members.Find(self.Self.ID); stored.Address != self.Self.Address && self.Role == peer.Follower && self.Leader.ID != 0 {
		return s.askToJoin(ctx, self.Self, self.Leader.Address)
	}
	if s.env.Clock.Since(s.keeper.copiedAt) > exportLife && s.exists(incomingName) {
		return s.dropTransfer()
	}
	if self.Loss == peer.NoLoss && s.exists(damagedName) {
		return s.env.FS.RemoveAll(s.path(damagedName))
	}
	return nil
}

func names(members peer.Members) (list []string) {
	for _, m := range members {
		list = append(list, m.Name)
	}
	return list
}

// otherAddresses lists where other members may be. It needs mu.
func (s *Seat) otherAddresses() []string {
	byName := map[string]string{}
	for _, m := range s.identity.Members {
		byName[m.Name] = m.Address
	}
	maps.Copy(byName, s.config.Peers)
	delete(byName, s.config.Name)
	return slices.Compact(slices.Sorted(maps.Values(byName)))
}

// askAround returns the view of each peer that answers, with the address at which it did.
// It keeps any newer membership of self's group.
func (s *Seat) askAround(ctx context.Context, self peer.Info) (answers []peer.Info, err error) {
	s.mu.Lock()
	addresses := s.otherAddresses()
	s.mu.Unlock()
	for _, address := range addresses {
		askCtx, cancel := context.WithTimeout(ctx, askTimeout)
		answer, err := s.config.Network.Peer(address).Info(askCtx)
		cancel()
		if err != nil {
			s.keeper.unanswered = cmp.Or(s.keeper.unanswered, err)
			continue
		}
		answer.Self.Address = address
		answers = append(answers, answer)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range answers {
		if self.Group != "" && a.Group == self.Group {
			err = errors.Join(err, s.learnMembers(a.Members, a.MembersAt))
		}
	}
	s.publish()
	return answers, err
}
