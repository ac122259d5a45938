package replica

import (
	"fmt"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/millrace/millrace/dataplane/codec"
)

// Each wal record holds Raft's hard state, and usually one entry:
//
//	format | term | vote | commit [ | index | entry term | entry type | data ]
//
// Because every record has the hard state, recovery can start at any of them.
// The log is never rewritten: an entry supersedes all earlier records whose index
// is the same or higher.
const recordFormat = 1

type hardState struct {
	term, vote, commit uint64
}

// appendRecordHead appends all of a record but its entry's data. entry may be nil.
func appendRecordHead(w codec.Writer, state hardState, entry *raftpb.Entry) codec.Writer {
	w = w.Uint(recordFormat).Uint(state.term).Uint(state.vote)
	if entry == nil {
		return w.Uint(state.commit)
	}
	// The entries after this one may be torn off, so it must not vouch for them.
	w = w.Uint(min(state.commit, entry.GetIndex()))
	return w.Uint(entry.GetIndex()).Uint(entry.GetTerm()).Uint(uint64(entry.GetType()))
}

// decodeRecord returns an entry, if there is one, whose data is part of payload.
func decodeRecord(payload []byte) (state hardState, entry *raftpb.Entry, err error) {
	r := codec.NewReader(payload)
	if format := r.Uint(); format != recordFormat {
		return state, nil, fmt.Errorf("the record has format %d, and this release reads format %d", format, recordFormat)
	}
	state = hardState{term: r.Uint(), vote: r.Uint(), commit: r.Uint()}
	if r.More() {
		entry = &raftpb.Entry{Index: new(r.Uint()), Term: new(r.Uint()), Type: new(raftpb.EntryType(r.Uint())), Data: r.Rest()}
	}
	return state, entry, r.Err()
}
