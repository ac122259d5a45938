package replica

import (
	"bytes"
	"fmt"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/wal"
)

// Each wal record is one Raft entry:
//
//	format | commit | term | index | type | data
//
// commit is the highest index that was known to be committed when the record was
// written. The log is never rewritten: an entry supersedes all earlier records
// whose index is the same or higher.
const (
	recordFormat = 1
	// maxRecordOverhead bounds what this format and the wal add to an entry's data.
	maxRecordOverhead = 64
)

// record is an entry and its place in the log.
type record struct {
	peer.Entry
	commit     uint64
	at, dataAt wal.Address
}

func (r *record) appendHead(w codec.Writer) codec.Writer {
	// The entries after this one may be torn off, so it must not vouch for them.
	return w.Uint(recordFormat).Uint(min(r.commit, r.Index)).Uint(r.Term).Uint(r.Index).Uint(uint64(r.Type))
}

// nextRecord reads one record, whose data lasts until the cursor moves. The error is io.EOF at the end.
func nextRecord(cursor *wal.Cursor) (record, error) {
	at, payload, err := cursor.Next()
	if err != nil {
		return record{}, err
	}
	return decodeRecord(at, payload)
}

func decodeRecord(at wal.Address, payload []byte) (record, error) {
	r := codec.NewReader(payload)
	if format := r.Uint(); format != recordFormat {
		return record{}, fmt.Errorf("a log record has format %d, and this release reads format %d", format, recordFormat)
	}
	rec := record{at: at, commit: r.Uint()}
	rec.Term, rec.Index, rec.Type, rec.Data = r.Uint(), r.Uint(), raftpb.EntryType(r.Uint()), r.Rest()
	rec.dataAt = at.Payload() + wal.Address(len(payload)-len(rec.Data))
	return rec, r.Err()
}

// extend adds a copy of rec to entries, which follow each other from the index after
// base, and drops those that it supersedes.
func extend(log *wal.Log, entries []record, base uint64, rec record) ([]record, error) {
	if last := base + uint64(len(entries)); rec.Index <= base || rec.Index > last+1 {
		return nil, log.Damage(rec.at, fmt.Sprintf("entry %d cannot follow entry %d", rec.Index, last))
	}
	rec.Data = bytes.Clone(rec.Data)
	return append(entries[:rec.Index-base-1], rec), nil
}

func toRaft(e peer.Entry) *raftpb.Entry {
	return &raftpb.Entry{Term: new(e.Term), Index: new(e.Index), Type: new(e.Type), Data: e.Data}
}

func fromRaft(e *raftpb.Entry) peer.Entry {
	return peer.Entry{Point: peer.Point{Term: e.GetTerm(), Index: e.GetIndex()}, Type: e.GetType(), Data: e.GetData()}
}
