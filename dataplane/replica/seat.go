package replica

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"go.etcd.io/raft/v3"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/wal"
)

// Config places a server in its group.
type Config struct {
	Name string
	// Address is the host:port at which the other members reach this one.
	Address string
	// Peers are addresses by name, and may include this server. They are the first members
	// of a new group, and lead an empty server to one that exists. They never remove a member.
	Peers   map[string]string
	Network peer.Network
	// Seed makes ids and election timeouts. It must differ from one start to the next.
	Seed [32]byte
	Log  wal.Options
	// WindowBytes is how far a follower may lag and still be sent entries from memory. The default is 16 MiB.
	WindowBytes int
}

// Seat is a server's place in a group. It is the peer.Peer and peer.Mailbox that other members reach.
type Seat struct {
	env    env.Env
	dir    string
	config Config
	host   Host

	wake   chan struct{}
	inbox  inbox
	info   atomic.Pointer[peer.Info]
	spare  atomic.Int64
	damage atomic.Pointer[error]

	// opened is held to read the replica's disk, and with mu, taken after it, to replace the replica.
	opened sync.RWMutex

	mu       sync.Mutex
	identity identity
	random   *rand.Rand
	replica  *replica // nil without a group
	// occupied is set if there is a state directory that belongs to no known group.
	occupied bool
	// wasMember is set once this process has had a leader as a member, and removed if it is then dropped.
	wasMember, removed bool
	waiting            string
	// last is where the log ends, or ended when it was closed. Peers must never take it for empty.
	last peer.Point

	keeper  keeper
	exports exports
	scrub   scrubber
}

// Open takes up the seat in dir, which the caller has locked. A lone server is leading
// when Open returns, and has applied all that was ever committed.
func Open(e env.Env, dir string, config Config, host Host) (*Seat, error) {
	config.WindowBytes = cmp.Or(config.WindowBytes, 16<<20)
	s := &Seat{env: e, dir: dir, config: config, host: host, wake: make(chan struct{}, 1), random: rand.New(rand.NewChaCha8(config.Seed))}
	s.spare.Store(math.MaxInt64)
	s.keeper.copiedAt = e.Clock.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.restore(); err != nil {
		return nil, errors.Join(err, s.closeReplica())
	}
	s.publish()
	return s, nil
}

// Close closes the machine and the log. Run must have returned.
func (s *Seat) Close() error { return s.reopening(s.closeReplica) }

// Wake asks for a turn, because the machine has something to propose.
func (s *Seat) Wake() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Turn takes in what has arrived, lets the machine propose, and saves, sends and applies.
// An error means that the disk has failed, and the seat can only be closed.
func (s *Seat) Turn(tick bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	envelopes, gone := s.inbox.take()
	r := s.replica
	if r == nil {
		return nil
	}
	if r.failure = r.turn(envelopes, gone, tick); r.failure != nil {
		r.lead = leadership{}
		r.machine.Fail(r.failure)
	}
	r.machine.Observe(s.publish())
	if s.reopens(r.failure) {
		return nil
	}
	return r.failure
}

// fail refuses all that waits for a turn, since there will be no more.
func (s *Seat) fail(cause error) {
	s.mu.Lock()
	if s.replica != nil {
		s.replica.failure = cause
	}
	s.mu.Unlock()
	_ = s.Turn(false) // it returns cause
}

// reopens reports whether Keep will get past a failure, by opening the state again and finding it damaged.
func (s *Seat) reopens(failure error) bool { return IsDamage(failure) && s.identity.hasPeers() }

func (r *replica) turn(envelopes []peer.Envelope, gone []peer.ID, tick bool) error {
	if r.failure != nil {
		return r.failure
	}
	for _, e := range envelopes {
		if err := r.receive(e); err != nil {
			return err
		}
	}
	for _, id := range gone {
		if uint64(id) == r.node.BasicStatus().Lead {
			r.election.hurry()
		}
	}
	r.lead.follow(r.node.BasicStatus())
	if tick {
		if err := r.tick(); err != nil {
			return err
		}
	}
	if err := r.gather(); err != nil {
		return err
	}
	if err := r.advance(); err != nil {
		return err
	}
	return r.endLoss()
}

// Status returns the view as of the last turn. It must not be changed.
func (s *Seat) Status() *peer.Info { return s.info.Load() }

// publish needs mu.
func (s *Seat) publish() *peer.Info {
	if s.replica != nil {
		s.last = s.replica.storage.last()
	}
	id := &s.identity
	info := &peer.Info{
		Self: s.self(), Group: id.Group, Occupied: s.occupied, Members: id.Members, MembersAt: id.MembersAt,
		Role: peer.Candidate, Term: id.Term, Last: s.last, Loss: id.Loss, Floor: id.Floor, Bounded: id.Bounded, Removed: s.removed, Waiting: s.waiting,
	}
	if damage := s.damage.Load(); damage != nil {
		info.Damage = (*damage).Error()
	}
	if r := s.replica; r != nil && r.failure == nil {
		status := r.node.BasicStatus()
		info.Applied, info.Led = r.storage.applied.Index, r.led
		info.Leader, _ = s.member(peer.ID(status.Lead))
		switch status.RaftState {
		case raft.StateLeader:
			info.Role, info.Serving, info.Yielding = peer.Leader, r.serving(), r.lead.successor != 0
			info.Progress, info.SpareBytes = r.lead.progress, r.lead.spareBytes
		case raft.StateFollower:
			info.Role = peer.Follower
		default:
		}
		s.wasMember = s.wasMember || info.Leader.ID != 0 && id.Members.Has(id.ID)
	}
	s.info.Store(info)
	return info
}

func (s *Seat) self() peer.Member {
	self, _ := s.identity.Members.Find(s.identity.ID)
	return peer.Member{ID: s.identity.ID, Name: s.config.Name, Address: s.config.Address, Learner: self.Learner}
}

// member finds a member. The configuration overrides its stored address, so that a whole group can move.
func (s *Seat) member(id peer.ID) (peer.Member, bool) {
	m, ok := s.identity.Members.Find(id)
	if !ok && s.replica != nil {
		m, ok = s.replica.storage.applied.Members.Find(id)
	}
	m.Address = cmp.Or(s.config.Peers[m.Name], m.Address)
	return m, ok
}

func (s *Seat) health() peer.Health {
	return peer.Health{Unfit: s.identity.Loss != peer.NoLoss || s.damage.Load() != nil, SpareBytes: s.spare.Load(), HighestFormat: peer.HighestFormat}
}

// SetSpareBytes says how much room the disk has for new entries, for the leader to know.
func (s *Seat) SetSpareBytes(n int64) { s.spare.Store(n) }

// Info implements peer.Peer.
func (s *Seat) Info(context.Context) (peer.Info, error) { return *s.Status(), nil }

// Join implements peer.Peer.
func (s *Seat) Join(_ context.Context, m peer.Member) error {
	if m.ID == 0 || m.Name == "" || m.Address == "" {
		return errors.New("a member needs an id, a name and an address")
	}
	return s.asLeader(func(r *replica) error { return r.join(m) })
}

// Remove implements peer.Peer.
func (s *Seat) Remove(_ context.Context, name string) error {
	return s.asLeader(func(r *replica) error { return r.remove(name) })
}

// HandOver implements peer.Peer.
func (s *Seat) HandOver(_ context.Context, name string) error {
	return s.asLeader(func(r *replica) error { return r.handOver(name) })
}

func (s *Seat) asLeader(act func(*replica) error) error {
	defer s.Wake()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.replica == nil {
		return ErrNotLeader
	}
	return act(s.replica)
}

// Digest implements peer.Peer.
func (s *Seat) Digest(context.Context) (digest peer.Digest, err error) {
	err = s.reading(func(r *replica) (err error) {
		digest, err = r.machine.Digest()
		return err
	})
	return digest, err
}

// reading keeps the replica open while read uses its disk, and notes any damage that it meets.
func (s *Seat) reading(read func(*replica) error) error {
	s.opened.RLock()
	defer s.opened.RUnlock()
	if s.replica == nil {
		return errors.New("this server is in no group yet")
	}
	return s.Suspect(read(s.replica))
}

// reopening lets change close and open the replica.
func (s *Seat) reopening(change func() error) error {
	s.opened.Lock()
	defer s.opened.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.publish()
	return change()
}
