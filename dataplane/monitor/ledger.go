package monitor

import (
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace/millrace/dataplane/kv"
	"github.com/millrace/millrace/dataplane/monitor/field"
	"github.com/millrace/millrace/dataplane/wal"
)

// entry says how much of another monitor's share is here. It is stored as:
//
//	stage (1 byte) | logEnd (varint)
type entry struct {
	stage byte
	// logEnd is where, in the other's log, the traces stop that are durable here.
	logEnd wal.Address
}

// The stages of an entry. Pieces that have come are hidden until the share is held, so one write shows them all.
const (
	noPieces = iota
	hiddenPieces
	held
)

// ledger lists the shares that have come here, wholly or in part.
type ledger map[Share]entry

func readLedger(r pebble.Reader) (ledger, error) {
	l := ledger{}
	return l, kv.Scan(r, []byte{shareTag}, []byte{shareTag + 1}, func(key, value []byte) error {
		in := field.NewReader(value)
		l[Share(binary.BigEndian.Uint64(key[1:]))] = entry{stage: in.Byte(), logEnd: wal.Address(in.Uvarint())}
		return nil
	})
}

func (e entry) write(w pebble.Writer, share Share) error {
	key := binary.BigEndian.AppendUint64([]byte{shareTag}, uint64(share))
	return w.Set(key, binary.AppendUvarint([]byte{e.stage}, uint64(e.logEnd)), pebble.NoSync)
}

// hides reports whether a piece's key is of a share that has yet to come in full.
func (l ledger) hides(key []byte) bool { return l[shareOfKey(key)].stage == hiddenPieces }

func (l ledger) held() (shares []Share) {
	for share, e := range l {
		if e.stage == held {
			shares = append(shares, share)
		}
	}
	return shares
}

// inheritedKey is that of the nth piece which came with a share.
func (id reportID) inheritedKey(share Share, n uint32) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(id.prefix(), 0), uint64(share)), n)
}

// shareOfKey gives no share for a piece that was counted here.
func shareOfKey(key []byte) Share { return Share(binary.BigEndian.Uint64(key[len(key)-12:])) }

// discard deletes the pieces of a share.
func (s *store) discard(share Share) (err error) {
	for _, l := range layers {
		err = errors.Join(err, kv.Scan(s.db, []byte{l.tag}, []byte{l.tag + 1}, func(key, _ []byte) error {
			if shareOfKey(key) != share {
				return nil
			}
			return s.db.Delete(key, pebble.NoSync)
		}))
	}
	return err
}
