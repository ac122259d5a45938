package store

import (
	"errors"
	"fmt"

	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/kv"
	"github.com/millrace/millrace/dataplane/wal"
)

// Limits on what administrators can have the store remember.
const (
	MaxConfiguredGroups = 100_000
	MaxNotes            = 100_000
)

// Refusals that follow from an administrator's settings, or meet them.
var (
	// ErrForbidden marks a send or a pull that a topic's or a group's settings rule out.
	ErrForbidden     = errors.New("an administrator has forbidden it")
	ErrTooManyGroups = fmt.Errorf("the broker has reached its limit of %d groups with settings", MaxConfiguredGroups)
	ErrTooManyNotes  = fmt.Errorf("the broker has reached its limit of %d notes", MaxNotes)
)

const (
	kindPutTopic recordKind = iota + 48
	kindDeleteTopic
	kindTimersSwept
	kindPutGroup
	kindDeleteGroup
	kindReset
	kindResetTaken
	kindNote
)

// These follow keyAdmin.
const (
	adminSweeps = iota //       -> deletions, swept
	adminGrave         // topic -> origin
	adminGroup         // group -> catalogue entry
	adminNote          // key   -> value
)

// administered is the state that only administrators change.
type administered struct {
	// graves hold the origin for the next topic of each deleted one's name.
	graves map[string]origin
	groups map[string]catalogue.ConsumerGroup
	notes  map[string]string
	// deletions counts deleted topics, and swept those whose timers have gone too.
	deletions, swept uint64

	// vacatedBefore ends the part of this replica's log that held deleted topics. It is not saved.
	vacatedBefore wal.Address
	// topicEdits counts the changes to topics since the store was opened.
	topicEdits uint64
}

func adminKey(section byte, name string) []byte { return append([]byte{keyAdmin, section}, name...) }

func (s *Store) loadAdministered() error {
	a := &s.admin
	a.graves, a.groups, a.notes = map[string]origin{}, map[string]catalogue.ConsumerGroup{}, map[string]string{}
	return kv.Scan(s.db, []byte{keyAdmin}, []byte{keyAdmin + 1}, func(key, value []byte) error {
		r, name := codec.NewReader(value), string(key[2:])
		switch key[1] {
		case adminSweeps:
			a.deletions, a.swept = r.Uint(), r.Uint()
		case adminGrave:
			a.graves[name] = decodeOrigin(&r)
		case adminGroup:
			entries, err := catalogue.Decode(value)
			for _, e := range entries {
				a.groups[name], _ = e.(catalogue.ConsumerGroup)
			}
			return err
		case adminNote:
			a.notes[name] = string(value)
		}
		return r.Err()
	})
}

func (s *Store) applyAdmin(kind recordKind, r *codec.Reader, effects *Effects) (refusal error) {
	switch kind {
	case kindPutTopic:
		return s.applyPutTopic(decodePutTopic(r), effects)
	case kindDeleteTopic:
		s.applyDeleteTopic(r.Text(), effects)
	case kindTimersSwept:
		s.admin.swept = max(s.admin.swept, r.Uint())
		s.saveSweeps()
	case kindPutGroup:
		return s.applyPutGroup(PutGroup{Name: r.Text(), Settings: catalogue.DecodeConsumerSettings(r)}, effects)
	case kindDeleteGroup:
		s.applyDeleteGroup(decodeDeleteGroup(r))
	case kindReset:
		return s.applyReset(decodeReset(r), effects)
	case kindResetTaken:
		s.applyResetTaken(decodeCommit(r))
	case kindNote:
		return s.applyNote(Note{Key: r.Text(), Value: r.Text()})
	}
	return nil
}

// nextVersion goes by the clock too, so that the later of two changes stands even if neither broker group knew of the other.
func (s *Store) nextVersion(last uint64) uint64 { return max(last+1, uint64(max(s.clock, 0))) }

// Note keeps a value for a protocol's own tools, in this broker group alone. An empty Value deletes it.
type Note struct{ Key, Value string }

func (Note) kind() recordKind                     { return kindNote }
func (n Note) encode(w codec.Writer) codec.Writer { return w.Text(n.Key).Text(n.Value) }

func (s *Store) applyNote(n Note) error {
	switch {
	case n.Value == "":
		delete(s.admin.notes, n.Key)
		s.unsaved.delete(adminKey(adminNote, n.Key))
	case s.admin.notes[n.Key] == "" && len(s.admin.notes) >= MaxNotes:
		return ErrTooManyNotes
	default:
		s.admin.notes[n.Key] = n.Value
		s.unsaved.set(adminKey(adminNote, n.Key), []byte(n.Value))
	}
	return nil
}

// Note returns the value that is kept under a key, if any.
func (s *Store) Note(key string) string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.admin.notes[key]
}

// MayConsume refuses a group that is paused, and a topic that is closed to consumers.
func (s *Store) MayConsume(group, topic string) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.mayConsume(group, topic)
}

func (s *Store) mayConsume(group, topic string) error {
	if s.admin.groups[group].Settings.Paused {
		return fmt.Errorf("%w: group %s is paused", ErrForbidden, group)
	}
	if t := s.topics[topic]; t != nil && t.settings.NoConsume {
		return fmt.Errorf("%w: topic %s is closed to consumers", ErrForbidden, topic)
	}
	return nil
}

// stir has the consumers that wait for a topic look again.
func (s *Store) stir(t *topic, effects *Effects) {
	for _, q := range t.queues {
		if q.grownAt != s.applied.Index {
			q.grownAt = s.applied.Index
			effects.Grown = append(effects.Grown, q.name())
		}
	}
}
