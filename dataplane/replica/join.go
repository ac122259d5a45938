package replica

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/millrace/millrace/dataplane/replica/peer"
)

// seekGroup joins the group that any peer is in. Only when every peer has answered that it
// is empty does the first of them found one, so a lost volume never starts a rival.
func (s *Seat) seekGroup(ctx context.Context, self peer.Info) error {
	answers, _ := s.askAround(ctx, self)
	founders := peer.Members{self.Self}
	var existing *peer.Info
	for i, a := range answers {
		switch {
		case a.Members.Has(self.Self.ID):
			return s.reopening(func() error { return s.enter(a.Group, a.Members, a.MembersAt) })
		case a.Group != "" && (existing == nil || existing.Term < a.Term || a.Serving && existing.Term == a.Term):
			existing = &answers[i]
		case a.Group == "" && !a.Occupied && s.config.Peers[a.Self.Name] == a.Self.Address:
			founders = append(founders, a.Self)
		}
	}
	if existing != nil {
		return s.askLeaderOf(ctx, self.Self, *existing)
	}
	var absent []string
	for _, name := range slices.Sorted(maps.Keys(s.config.Peers)) {
		if len(founders.Named(name)) == 0 {
			absent = append(absent, name)
		}
	}
	switch first := slices.Min(names(founders)); {
	case self.Occupied:
		return waitf("it has data but no member file, and no peer is in a group that it could join")
	case len(absent) > 0:
		return waitf("a new group is founded when all its peers are up and empty, and %s have not said so", absent)
	case first != self.Self.Name:
		return waitf("%s is to found the group", first)
	}
	return s.reopening(func() error { return s.found(founders) })
}

func (s *Seat) askLeaderOf(ctx context.Context, self peer.Member, other peer.Info) error {
	switch {
	case other.Role == peer.Leader:
		return s.askToJoin(ctx, self, other.Self.Address)
	case other.Leader.ID != 0:
		return s.askToJoin(ctx, self, other.Leader.Address)
	}
	return waitf("%s is in a group that has no leader to admit this server", other.Self.Name)
}

func (s *Seat) askToJoin(ctx context.Context, self peer.Member, leader string) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if err := s.config.Network.Peer(leader).Join(ctx, self); err != nil {
		return waitf("asking %s to join: %w", leader, err)
	}
	return waitf("it has asked %s to join", leader)
}

// found and enter need mu and opened.
func (s *Seat) found(founders peer.Members) error {
	var seed [32]byte
	for i := range seed {
		seed[i] = byte(s.random.Uint32())
	}
	group := uuid.NewSHA1(uuid.Nil, seed[:]).String()
	s.env.Log.V(1).Info("Founding a group", "group", group, "members", names(founders))
	return s.enter(group, founders, uint64(len(founders)))
}

func (s *Seat) enter(group string, members peer.Members, at uint64) error {
	// The group has admitted this server without its data, so a majority has all that counts.
	if err := errors.Join(s.dropState(), s.env.FS.RemoveAll(s.path(readyName))); err != nil {
		return err
	}
	s.occupied = false
	if err := s.updateIdentity(func(id *identity) { id.Group, id.Members, id.MembersAt = group, members, at }); err != nil {
		return err
	}
	return s.openReplica()
}

// rejoin is for a volume whose member was removed while it was down. It keeps its log, and
// takes a new id, because messages to and from the old one may still be on their way.
func (s *Seat) rejoin(ctx context.Context, self peer.Info) error {
	if !s.keeper.renamed {
		s.keeper.renamed = true
		return s.reopening(func() error {
			if err := s.closeReplica(); err != nil {
				return err
			}
			if err := s.updateIdentity(func(id *identity) { id.ID, id.Vote = s.newID(), 0 }); err != nil {
				return err
			}
			return s.openReplica()
		})
	}
	answers, err := s.askAround(ctx, self)
	if err != nil || s.Status().Members.Has(self.Self.ID) {
		return err
	}
	for _, a := range answers {
		if a.Group == self.Group && a.Leader.ID != 0 {
			return s.askLeaderOf(ctx, self.Self, a)
		}
	}
	return waitf("it is no longer a member, and no peer knows a leader to admit it")
}
