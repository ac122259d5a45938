package replica

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"slices"

	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/wal"
)

const identityFormat = 1

// identity is the member file: a line of JSON, then its CRC-32 in hex. It is apart from
// the log, so that a member whose log is damaged or replaced still keeps its word.
type identity struct {
	Format int     `json:"format"`
	ID     peer.ID `json:"id"`
	Group  string  `json:"group,omitempty"`
	Term   uint64  `json:"term"`
	Vote   peer.ID `json:"vote"`

	// Members is the newest committed membership heard of, which the log may not have reached.
	Members   peer.Members `json:"members"`
	MembersAt uint64       `json:"membersAt"`
	// Changed is the last change of membership known to be committed. Only a later record would say so.
	Changed peer.Point `json:"changed,omitzero"`

	// Written is set once the log has had an entry, so that its disappearing is noticed.
	Written bool      `json:"written"`
	Loss    peer.Loss `json:"loss,omitempty"`
	// Floor is what the log must reach to end a loss. Once Bounded is set it is known to be
	// no earlier than any committed entry that the member had confirmed.
	Floor   peer.Point `json:"floor,omitzero"`
	Bounded bool       `json:"bounded,omitempty"`
}

// founding reports whether Members is the list that the group began with, which takes one entry for each.
func (id *identity) founding() bool {
	return id.MembersAt == uint64(len(id.Members)) && id.Members.Has(id.ID)
}

// hasPeers reports whether another voter has a copy of the log.
func (id *identity) hasPeers() bool {
	return len(id.Members.Voters().Where(func(m peer.Member) bool { return m.ID != id.ID })) > 0
}

// lose notes that the log may lack entries that were confirmed. For peer.Replaced, last is
// where it ended. The graver of two losses stands.
func (id *identity) lose(loss peer.Loss, last peer.Point) {
	id.Bounded = loss == peer.Replaced && (id.Loss == peer.NoLoss || id.Bounded)
	id.Floor = later(id.Floor, last)
	byGravity := []peer.Loss{peer.NoLoss, peer.Torn, peer.Replaced, peer.Lost}
	if slices.Index(byGravity, loss) > slices.Index(byGravity, id.Loss) {
		id.Loss = loss
	}
}

func later(a, b peer.Point) peer.Point {
	if a.Before(b) {
		return b
	}
	return a
}

func (id *identity) encode() []byte {
	line, _ := json.Marshal(id) // plain fields cannot fail
	return fmt.Appendf(line, "\n%08x\n", crc32.ChecksumIEEE(line))
}

// readIdentity returns the zero identity if there is no file.
func (s *Seat) readIdentity() (id identity, err error) {
	path := s.path(identityName)
	raw, err := s.env.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return id, nil
	} else if err != nil {
		return id, err
	}
	return decodeIdentity(path, raw)
}

func decodeIdentity(path string, raw []byte) (id identity, _ error) {
	line, sum, _ := bytes.Cut(raw, []byte("\n"))
	if string(sum) != fmt.Sprintf("%08x\n", crc32.ChecksumIEEE(line)) {
		return id, &wal.DamageError{File: path, Cause: "it does not match its checksum"}
	}
	if err := json.Unmarshal(line, &id); err != nil || id.Format != identityFormat {
		return identity{}, fmt.Errorf("%s has format %d, and this release reads format %d", path, id.Format, identityFormat)
	}
	return id, nil
}

// updateIdentity makes a change durable before anything acts on it. It needs mu.
func (s *Seat) updateIdentity(change func(*identity)) error {
	next := s.identity
	change(&next)
	if err := s.env.ReplaceFile(s.path(identityName), next.encode()); err != nil {
		return fmt.Errorf("saving the member file: %w", err)
	}
	s.identity = next
	return nil
}

// learnMembers keeps a committed membership if it is news. It needs mu.
func (s *Seat) learnMembers(members peer.Members, at uint64) error {
	if at <= s.identity.MembersAt {
		return nil
	}
	s.removed = s.removed || s.wasMember && !members.Has(s.identity.ID)
	return s.updateIdentity(func(id *identity) { id.Members, id.MembersAt = members, at })
}
