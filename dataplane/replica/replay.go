package replica

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/millrace/millrace/dataplane/wal"
)

// replay reads the log from the record that the state machine last applied. It
// applies what is known to be committed as it goes, so memory stays flat.
func (s *storage) replay(machine StateMachine) error {
	from := s.applied
	cursor := s.log.NewCursor(from.Record)
	for found := from.Index == 0; ; found = true {
		at, payload, err := cursor.Next()
		switch {
		case errors.Is(err, io.EOF) && found:
			return nil
		case errors.Is(err, io.EOF):
			return s.log.Damage(from.Record, fmt.Sprintf("the log ends before entry %d, which the checkpoint includes", from.Index))
		case errors.Is(err, wal.ErrTrimmed):
			return s.log.Damage(cursor.Position(), fmt.Sprintf("the segment is missing, and the checkpoint stops at entry %d", from.Index))
		case err != nil:
			return err
		}
		state, entry, err := decodeRecord(payload)
		switch {
		case err != nil:
			return s.log.Damage(at, err.Error())
		case !found && (entry.GetIndex() != from.Index || entry.GetTerm() != from.Term):
			return s.log.Damage(at, fmt.Sprintf("the checkpoint expects entry %d here", from.Index))
		case found && entry != nil:
			if index := entry.GetIndex(); index <= s.applied.Index || index > s.lastIndex()+1 {
				return s.log.Damage(at, fmt.Sprintf("entry %d follows entry %d", index, s.lastIndex()))
			}
			entry.Data = bytes.Clone(entry.Data)
			s.add(entry, at, len(payload)-len(entry.Data))
		}
		s.state = state
		if err := s.applyThrough(min(state.commit, s.lastIndex()), machine); err != nil {
			return err
		}
	}
}
