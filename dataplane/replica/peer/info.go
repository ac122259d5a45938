package peer

import "slices"

// ID is a member's Raft id. It lives on the member's volume, and is never used again.
type ID uint64

// Member is one replica of a group. A name outlives its IDs: a pod with a new volume keeps it.
type Member struct {
	ID   ID     `json:"id"`
	Name string `json:"name"`
	// Address is the host:port of its peer port.
	Address string `json:"address"`
	// Learner members receive the log and have no vote.
	Learner bool `json:"learner,omitempty"`
}

// Members is a group's membership. It is replaced, and never changed in place.
type Members []Member

// Find returns the member that has id.
func (ms Members) Find(id ID) (Member, bool) {
	if i := slices.IndexFunc(ms, func(m Member) bool { return m.ID == id }); i >= 0 {
		return ms[i], true
	}
	return Member{}, false
}

// Has reports whether id is a member.
func (ms Members) Has(id ID) bool {
	_, ok := ms.Find(id)
	return ok
}

// Where returns the members that keep accepts.
func (ms Members) Where(keep func(Member) bool) Members {
	return slices.DeleteFunc(slices.Clone(ms), func(m Member) bool { return !keep(m) })
}

// Voters returns the members that are not learners.
func (ms Members) Voters() Members { return ms.Where(func(m Member) bool { return !m.Learner }) }

// Named returns the members of a name: two, while one replaces the other.
func (ms Members) Named(name string) Members {
	return ms.Where(func(m Member) bool { return m.Name == name })
}

// Point identifies a Raft entry.
type Point struct {
	Term  uint64 `json:"term"`
	Index uint64 `json:"index"`
}

// Before reports whether a log that ends at p is less up to date than one that ends at other.
func (p Point) Before(other Point) bool {
	return p.Term < other.Term || p.Term == other.Term && p.Index < other.Index
}

// Role is a member's part in Raft.
type Role string

// The roles. A server that has yet to found or join a group is a candidate.
const (
	Leader    Role = "leader"
	Follower  Role = "follower"
	Candidate Role = "candidate"
)

// Loss says what may be missing from the end of a member's log.
type Loss string

// The kinds of loss. A member with any abstains from elections until it has caught up.
const (
	NoLoss Loss = ""
	// Torn is a last commit that was cut. It was all but surely never confirmed.
	Torn Loss = "torn"
	// Replaced is a log that was given up, up to a known entry.
	Replaced Loss = "replaced"
	// Lost is a log that ended nobody knows where.
	Lost Loss = "lost"
)

// Info is a member's view of itself and its group.
type Info struct {
	Self Member
	// Group is the group's UUID, and empty until the member has founded or joined one.
	Group string
	// Occupied is set if the member has no group and yet has data, so it must not found one.
	Occupied bool
	// Members is the newest committed membership that it knows, set by entry MembersAt.
	Members   Members
	MembersAt uint64

	Role Role
	Term uint64
	// Leader has ID 0 while none is known.
	Leader Member
	// Led is the last term in which it has led since it opened its state.
	Led uint64
	// Serving is set on a leader that has applied all that earlier leaders committed.
	Serving bool
	// Yielding is set on a leader that is about to hand over.
	Yielding bool
	// Removed is set once the group has dropped this member. It asks to join again only after a restart.
	Removed bool

	Last    Point
	Applied uint64
	// Floor is what its log must reach to end a loss, and is final once Bounded is set.
	Loss    Loss
	Floor   Point
	Bounded bool
	// Damage says what is unreadable on its disk, until that is repaired.
	Damage string
	// Waiting says, in words for the owner, why it is not yet a full member.
	Waiting string

	// Progress, on the leader, has an element for each member, itself included.
	Progress []Progress
	// SpareBytes, on the leader, is the room that a majority of voters has.
	SpareBytes int64
}

// Progress is the leader's view of one member.
type Progress struct {
	Member
	Health
	// Lag is how many committed entries it lacks.
	Lag uint64
	// Active is set if it was heard from within the election timeout.
	Active bool
	// CaughtUp is set if it is active and fit, and is given entries as they are written.
	CaughtUp bool
}
