package replica

import (
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

// MaxMembers is five voters, and two learners on their way to replace some.
const MaxMembers = 7

var errChanging = errors.New("another change of membership is under way")

// newChange makes a change of one member. Its context is the whole list that results,
// so that applying it needs no history.
func newChange(kind raftpb.ConfChangeType, before peer.Members, m peer.Member) *raftpb.ConfChange {
	after := before.Where(func(other peer.Member) bool { return other.ID != m.ID })
	if kind != raftpb.ConfChangeRemoveNode {
		after = append(after, m)
	}
	return &raftpb.ConfChange{Type: new(kind), NodeId: new(uint64(m.ID)), Context: appendMembers(nil, after)}
}

// writeFounders gives a new group's log its first entries. Every founder writes the same ones.
func (r *replica) writeFounders() error {
	founders := r.seat.identity.Members
	var entries []*raftpb.Entry
	for i, m := range founders {
		data, err := proto.Marshal(newChange(raftpb.ConfChangeAddNode, founders[:i], m))
		if err != nil {
			return err
		}
		entries = append(entries, toRaft(peer.Entry{Point: peer.Point{Term: 1, Index: uint64(i + 1)}, Type: raftpb.EntryConfChange, Data: data}))
	}
	// A crash may have left the first few.
	if err := r.saveEntries(entries[r.storage.last().Index:], uint64(len(entries)), 0); err != nil {
		return err
	}
	if err := r.applyThrough(uint64(len(entries))); err != nil {
		return err
	}
	return r.seat.updateIdentity(func(id *identity) { id.Written = true })
}

func (r *replica) applyChange(rec *record, applied *Applied) error {
	var change raftpb.ConfChange
	if err := proto.Unmarshal(rec.Data, &change); err != nil {
		return err
	}
	context := codec.NewReader(change.GetContext())
	if applied.Members, applied.MembersAt = decodeMembers(&context), rec.Index; context.Err() != nil {
		return context.Err()
	}
	if r.node != nil {
		r.node.ApplyConfChange(&change)
	}
	if err := r.noteChange(rec.Point); err != nil {
		return err
	}
	return r.seat.learnMembers(applied.Members, rec.Index)
}

func (r *replica) noteChange(committed peer.Point) error {
	if !r.seat.identity.Changed.Before(committed) {
		return nil
	}
	return r.seat.updateIdentity(func(id *identity) { id.Changed = committed })
}

// noteChanges comes before others are told that entries are committed. A leader that crashed in
// between would need the vote of a member that has left, and that may have the longer log.
func (r *replica) noteChanges(committed []*raftpb.Entry) error {
	for _, e := range slices.Backward(committed) {
		if e.GetType() != raftpb.EntryNormal {
			return r.noteChange(fromRaft(e).Point)
		}
	}
	return nil
}

func (r *replica) changing() bool { return r.lead.changeAt > r.storage.applied.Index }

func (r *replica) change(kind raftpb.ConfChangeType, m peer.Member, what string) error {
	if r.changing() {
		return errChanging
	}
	change := newChange(kind, r.storage.applied.Members, m)
	at, err := r.propose(proto.Size(change), func() error { return r.node.ProposeConfChange(change) })
	if err == nil {
		r.lead.changeAt = at.Index
		r.seat.env.Log.Info(what, "member", m.Name, "id", m.ID, "address", m.Address)
	}
	return err
}

func (r *replica) progressOf(id peer.ID) peer.Progress {
	if i := slices.IndexFunc(r.lead.progress, func(p peer.Progress) bool { return p.ID == id }); i >= 0 {
		return r.lead.progress[i]
	}
	return peer.Progress{}
}

func (r *replica) join(m peer.Member) error {
	members := r.storage.applied.Members
	if !r.serving() {
		return ErrNotLeader
	}
	if known, ok := members.Find(m.ID); ok {
		if known.Address == m.Address {
			return nil
		}
		known.Address = m.Address
		return r.change(raftpb.ConfChangeUpdateNode, known, "Changing a member's address")
	}
	for _, namesake := range members.Named(m.Name) {
		switch {
		case namesake.ID == r.seat.identity.ID || r.progressOf(namesake.ID).Active:
			return fmt.Errorf("another running member is named %q", m.Name)
		case namesake.Learner:
			return r.change(raftpb.ConfChangeRemoveNode, namesake, "Removing a learner that has come back empty")
		}
	}
	if len(members) >= MaxMembers {
		return fmt.Errorf("a group has at most %d members", MaxMembers)
	}
	m.Learner = true
	return r.change(raftpb.ConfChangeAddLearnerNode, m, "Adding a learner")
}

func (r *replica) remove(name string) error {
	named := r.storage.applied.Members.Named(name)
	switch {
	case !r.serving():
		return ErrNotLeader
	case len(named) == 0:
		return nil
	case named[0].ID == r.seat.identity.ID:
		return r.handOver("")
	default:
		return r.removeMember(named[0])
	}
}

func (r *replica) removeMember(m peer.Member) error {
	left := r.storage.applied.Members.Voters().Where(func(other peer.Member) bool { return other.ID != m.ID })
	sound := left.Where(func(other peer.Member) bool { return r.progressOf(other.ID).CaughtUp })
	if !m.Learner && len(sound) <= len(left)/2 {
		return fmt.Errorf("without %q only %d of %d voters would be caught up, which is no majority", m.Name, len(sound), len(left))
	}
	return r.change(raftpb.ConfChangeRemoveNode, m, "Removing a member")
}

// tendMembers makes the changes that nobody needs to ask for. One that fails is tried at the next tick.
func (r *replica) tendMembers() {
	if !r.serving() || r.changing() {
		return
	}
	_ = r.join(r.seat.self())
	for _, p := range r.lead.progress {
		if !p.Learner || !p.CaughtUp {
			continue
		}
		// The voter that it replaces goes first, or that one would count against the majority.
		if replaced := r.storage.applied.Members.Named(p.Name).Voters(); len(replaced) > 0 {
			_ = r.removeMember(replaced[0])
		} else {
			p.Learner = false
			_ = r.change(raftpb.ConfChangeAddNode, p.Member, "Making a learner a voter")
		}
	}
}
