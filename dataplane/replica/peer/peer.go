// Package peer is what the members of a broker group say to each other, and what
// the operator and the CLI say to them, on the peer port.
package peer

import (
	"context"

	"go.etcd.io/raft/v3/raftpb"
)

// Peer is one member, here or across the network. An error is only text: whatever
// a caller must tell apart is a field of the reply.
type Peer interface {
	Info(context.Context) (Info, error)

	// Join asks the leader to add a learner, which it promotes once that has caught
	// up, in place of any silent member of the same name. Remove asks it to drop the
	// members of a name. Each only starts a change, or says why it cannot yet: callers
	// repeat them until Info shows the result.
	Join(context.Context, Member) error
	Remove(ctx context.Context, name string) error
	// HandOver asks the leader to pass the lead to the named voter, or to the best
	// one if name is empty. It only starts that, too.
	HandOver(ctx context.Context, name string) error

	Entries(context.Context, EntriesRequest) (Entries, error)

	// Export freezes a copy of the member's state for another member, or describes
	// the one that is still there. Chunk reads it, and Release drops it.
	Export(context.Context, ID) (Manifest, error)
	Chunk(context.Context, ChunkRequest) ([]byte, error)
	Release(context.Context, ReleaseRequest) error

	// Digest reads all of the member's state and sums it up.
	Digest(context.Context) (Digest, error)
}

// Network reaches other members by the host:port of their peer port.
type Network interface {
	Peer(address string) Peer
	// Send never blocks, and may drop, delay or reorder. Nothing in the envelope is changed afterwards.
	Send(address string, e Envelope)
}

// Mailbox takes what a Network sends. Neither method blocks.
type Mailbox interface {
	// Deliver keeps the envelope and the memory behind it.
	Deliver(Envelope)
	// Disconnected says that the connection on which a member's envelopes came has
	// closed, as it does when that process dies.
	Disconnected(from ID)
}

// Envelope carries one Raft message.
type Envelope struct {
	Group   string
	Health  Health
	Message *raftpb.Message
}

// Health is what a member tells the leader with each message.
type Health struct {
	// Unfit members are not made voters or leaders: they are damaged or catching up.
	Unfit bool
	// SpareBytes is the room that the member has for new messages.
	SpareBytes int64
	// HighestFormat is the newest that the member can read.
	HighestFormat int
}

// EntriesRequest asks for committed entries.
type EntriesRequest struct {
	From  ID
	After uint64
}

// Entries follow each other from the index after the one asked for.
type Entries struct {
	Entries []Entry
	// More is set if the member has applied further entries.
	More bool
	// Trimmed is set if the member no longer has the first of them.
	Trimmed bool
}

// Entry is a Raft entry.
type Entry struct {
	Point
	Type raftpb.EntryType
	Data []byte
}

// Manifest lists the files of an export. Two exports never have the same ID.
type Manifest struct {
	ID    uint64
	Files []File
}

// File is one file of an export. Path is relative, with forward slashes.
type File struct {
	Path  string
	Bytes int64
}

// MaxChunkBytes bounds what one call to Chunk or Entries returns, give or take one entry.
const MaxChunkBytes = 4 << 20

// ChunkRequest asks for the bytes of Manifest.Files[File] from Offset on.
type ChunkRequest struct {
	From     ID
	Manifest uint64
	File     int
	Offset   int64
}

// ReleaseRequest ends an export.
type ReleaseRequest struct {
	From ID
	// Suspect says that the copy failed its checks, so the original should be checked.
	Suspect bool
}

// Digest sums up logical state. Replicas that have applied the same index have the same sum.
type Digest struct {
	Index uint64
	Sum   string
}
