package store

import (
	"fmt"
	"maps"
	"slices"

	"github.com/millrace/millrace/dataplane/codec"
)

// MaxMembers counts pairs of a group and a client.
const MaxMembers = 500_000

// ErrTooManyMembers refuses one more.
var ErrTooManyMembers = fmt.Errorf("the broker has reached its limit of %d group members", MaxMembers)

// Member is a client in a group. Members that share out queues among themselves
// are remembered, because after a restart they would otherwise each see only
// those that had already called back, and take each other's queues.
type Member struct {
	Group, Client string
}

// Membership records that a member has joined or left.
type Membership struct {
	Member
	Joined bool
}

func (Membership) kind() recordKind { return kindMember }

func (m Membership) encode(w codec.Writer) codec.Writer {
	return w.Text(m.Group).Text(m.Client).Bool(m.Joined)
}

func decodeMembership(r *codec.Reader) Membership {
	return Membership{Member: Member{Group: r.Text(), Client: r.Text()}, Joined: r.Bool()}
}

func (s *Store) applyMembership(m Membership) error {
	key := codec.Writer{keyMember}.Text(m.Group).Text(m.Client)
	switch {
	case !m.Joined:
		delete(s.members, m.Member)
		s.unsaved.delete(key)
	case len(s.members) >= MaxMembers:
		return ErrTooManyMembers
	default:
		s.members[m.Member] = struct{}{}
		s.unsaved.set(key, m.encode(nil))
	}
	return nil
}

// Members lists, in no order, all who have joined and not left.
func (s *Store) Members() []Member {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Keys(s.members))
}
