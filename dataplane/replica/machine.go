// Package replica runs Raft over a wal. The wal is the Raft log, so what is proposed
// is written once. A lone server is a group of one voter.
//
// A Seat is a server's place in its group, and owns one directory:
//
//	member     who it is, its term and vote, and what it may have lost
//	state/     log/ is the wal, and checkpoint/ is the state machine's
//	incoming/  a peer's state, while it is copied; then ready/, until it replaces state/
//	outgoing/  hard links that freeze the state while it is copied or scrubbed
//	damaged/   a state that would not open, kept until the member has caught up
//
// All its work is done by three methods that each take a short step and return:
// Turn, Keep and Scrub. Run calls them from goroutines, and a simulation from a seed.
package replica

import (
	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/wal"
)

// Host opens the state machine: at the start, and again whenever the state is replaced.
type Host interface {
	// Open loads the checkpoint in dir, or starts an empty one.
	Open(seat *Seat, dir string, log *wal.Log) (Machine, error)
	// Verify reads all of a checkpoint that is not open, and returns what it includes.
	Verify(dir string) (Applied, error)
}

// Machine is an open state machine. Export and Digest may be called at any time, and
// the other methods are called one at a time.
type Machine interface {
	// Applied returns what the checkpoint includes.
	Applied() Applied
	// Apply is given each later committed entry once, in order.
	Apply(Entry) error
	// Start follows the entries that were applied from the log at opening.
	Start()
	// Propose lets a serving leader's machine add entries, in each turn.
	Propose(Proposer)
	// Observe ends each turn.
	Observe(*peer.Info)
	// Fail says, before the last Observe, why no further entry will be applied.
	Fail(error)
	// Export makes a checkpoint in dir, out of hard links where it can.
	Export(dir string) error
	Digest() (peer.Digest, error)
	Close() error
}

// Proposer takes data for the log.
type Proposer interface {
	// Propose returns the entry that data will be, unless another leader replaces it.
	// data must not change until then, or until the machine has seen the lead lost.
	// It may apply earlier entries. If the disk is full, the error is syscall.ENOSPC.
	Propose(data []byte) (peer.Point, error)
}

// Applied is how far a state machine has come. It saves this with its state, and
// must not trim the log past Record.
type Applied struct {
	peer.Point
	Record wal.Address
	// Members is the membership that entry MembersAt set.
	Members   peer.Members
	MembersAt uint64
	// RestoredAt is the last entry of the group whose backup this one began with. The state was
	// changed there outside the log, so a member gets that far only by a copy.
	RestoredAt uint64
}

// Encode appends a to a record.
func (a Applied) Encode(w codec.Writer) codec.Writer {
	return appendMembers(w.Uint(a.Term).Uint(a.Index).Uint(uint64(a.Record)).Uint(a.MembersAt).Uint(a.RestoredAt), a.Members)
}

// DecodeApplied reads what Encode wrote.
func DecodeApplied(r *codec.Reader) Applied {
	return Applied{Point: peer.Point{Term: r.Uint(), Index: r.Uint()}, Record: wal.Address(r.Uint()), MembersAt: r.Uint(), RestoredAt: r.Uint(), Members: decodeMembers(r)}
}

func appendMembers(w codec.Writer, members peer.Members) codec.Writer {
	w = w.Uint(uint64(len(members)))
	for _, m := range members {
		w = w.Uint(uint64(m.ID)).Text(m.Name).Text(m.Address).Bool(m.Learner)
	}
	return w
}

func decodeMembers(r *codec.Reader) (members peer.Members) {
	for n := r.Uint(); n > 0 && r.Err() == nil; n-- {
		members = append(members, peer.Member{ID: peer.ID(r.Uint()), Name: r.Text(), Address: r.Text(), Learner: r.Bool()})
	}
	return members
}

// Entry is a committed entry. Data is empty for Raft's own.
type Entry struct {
	Applied
	// Data is valid during Apply. DataAt is where the same bytes lie in the log.
	Data   []byte
	DataAt wal.Address
}
