package relay

import (
	"net/netip"
	"time"

	"github.com/millrace/millrace/dataplane/transport"
)

// Protocol is what a Relay must know about the frames that it carries. Any goroutine may
// call its methods, and they neither change nor keep the bytes that they are given.
type Protocol interface {
	// Origin describes a connection that this member has accepted.
	Origin(transport.Conn) Origin
	// Serve starts a session with the leader, which is this member.
	Serve(*Visit) transport.Session

	// IsWrite is a quick test for a Write, on the leader's busiest path. It may miss some.
	IsWrite(payload []byte) bool
	// Request reads what a client has sent. An error closes the connection.
	Request(payload []byte) (Request, error)
	// Reply reads what a leader has sent, and reports false if that answers no request.
	Reply(payload []byte) (Reply, bool)
	// Refuse returns a frame that makes the client try a request again, or nil if no error is safe.
	Refuse(client Origin, payload []byte, cause error) []byte
	// Redirect returns a frame that makes the client repeat a Movable request on a new connection.
	Redirect(payload []byte) []byte
	// Again returns the frame to give a new leader, for one that has waited at another.
	Again(frame []byte, waited time.Duration) []byte
}

// Origin is a client's connection as the member that accepted it sees it.
type Origin struct {
	Remote, Local netip.AddrPort
	// Host and Port are the address that this member hands to clients.
	Host string
	Port uint16
	// Exposed is set if the member listens beyond loopback, so that the client may be anybody.
	Exposed bool
	// Outside is set if the client came to an Outside port, and KeysOnly if it may then do nothing without credentials.
	Outside, KeysOnly bool
}

// Request is a frame from a client. Its reply has the same ID.
type Request struct {
	ID   uint64
	Kind Kind
	// Movable is set if the client obeys Protocol.Redirect.
	Movable bool
	// Dismissal, if not nil, is a frame that makes the client close the connection itself.
	Dismissal []byte
}

// Reply is the answer to a Request.
type Reply struct {
	ID uint64
	OK bool
}

// Kind says how a request is treated when the leader changes.
type Kind uint8

const (
	// Call is held until there is a leader, and sent again if that does not answer.
	Call Kind = iota
	// Write is a Call that is refused once it has been held for Options.WriteHold. The leader
	// keeps no copy of its own clients' writes, so its session must answer every one of those.
	Write
	// Poll is a Call that the leader may sit on. It is refused when the connection is about to close.
	Poll
	// Greeting is a Call that says who the client is. Each new leader is first told the last one.
	Greeting
	// Farewell is a Call after which the last Greeting no longer holds.
	Farewell
	// Notice has no reply. It is held, and sent once.
	Notice
	// Answer replies to a request from the leader, and means nothing to another.
	Answer
)

// The reasons for which a relay ends a connection or a session.
//
//nolint:errname // A Reason is a label first, and an error by the way.
const (
	// ReasonMoved ends a session whose client has not left: it goes on with another leader, or
	// through another member. A session that finds its member deposed closes its Visit with
	// this instead of answering, and the next leader gets the request.
	ReasonMoved transport.Reason = "moved"

	ReasonNoLeader  transport.Reason = "no_leader"
	ReasonDismissed transport.Reason = "closed_by_leader"
	ReasonFull      transport.Reason = "relay_full"
)
