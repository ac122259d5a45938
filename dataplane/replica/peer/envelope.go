package peer

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/millrace/millrace/dataplane/codec"
)

// An envelope on a stream, in the fields of package codec:
//
//	length u32, big-endian; 0 is a sign of life, with nothing after it
//	group | unfit | spare bytes | highest format | the message without its entries, as protobuf
//	entry count | { term | index | type | data length }...
//	each entry's data
//
// Data comes last, so that it is written from where it lies and used where it was read.

// maxEnvelopeBytes is above all that a leader may have uncommitted.
const maxEnvelopeBytes = 160 << 20

// writeEnvelope leaves a failure to write in w, which keeps it.
func writeEnvelope(w *bufio.Writer, e Envelope) error {
	bare := new(raftpb.Message).ProtoReflect()
	e.Message.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if field.Name() != "entries" {
			bare.Set(field, value)
		}
		return true
	})
	message, err := proto.Marshal(bare.Interface())
	if err != nil {
		return err
	}
	entries := e.Message.GetEntries()
	head := codec.Writer(append(w.AvailableBuffer(), 0, 0, 0, 0)).
		Text(e.Group).Bool(e.Health.Unfit).Int(e.Health.SpareBytes).Int(int64(e.Health.HighestFormat)).Bytes(message).Uint(uint64(len(entries)))
	for _, entry := range entries {
		head = head.Uint(entry.GetTerm()).Uint(entry.GetIndex()).Uint(uint64(entry.GetType())).Uint(uint64(len(entry.GetData())))
	}
	binary.BigEndian.PutUint32(head, uint32(len(head)-4+e.dataBytes()))
	_, _ = w.Write(head)
	for _, entry := range entries {
		_, _ = w.Write(entry.GetData())
	}
	return nil
}

func (e Envelope) dataBytes() (n int) {
	for _, entry := range e.Message.GetEntries() {
		n += len(entry.GetData())
	}
	return n
}

// readEnvelope skips signs of life.
func readEnvelope(r io.Reader) (Envelope, error) {
	var size uint32
	for size == 0 {
		if err := binary.Read(r, binary.BigEndian, &size); err != nil {
			return Envelope{}, err
		}
	}
	if size > maxEnvelopeBytes {
		return Envelope{}, fmt.Errorf("an envelope has %d bytes, and the limit is %d", size, maxEnvelopeBytes)
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(r, frame); err != nil {
		return Envelope{}, err
	}
	return decodeEnvelope(frame)
}

func decodeEnvelope(frame []byte) (Envelope, error) {
	r := codec.NewReader(frame)
	e := Envelope{Group: r.Text(), Health: Health{Unfit: r.Bool(), SpareBytes: r.Int(), HighestFormat: int(r.Int())}, Message: new(raftpb.Message)}
	err := proto.Unmarshal(r.Bytes(), e.Message)
	var entries []*raftpb.Entry
	var sizes []uint64
	for n := r.Uint(); n > 0 && r.Err() == nil; n-- {
		entries = append(entries, &raftpb.Entry{Term: new(r.Uint()), Index: new(r.Uint()), Type: new(raftpb.EntryType(r.Uint()))})
		sizes = append(sizes, r.Uint())
	}
	for i, size := range sizes {
		if size > 0 {
			entries[i].Data = r.Take(size)
		}
	}
	e.Message.Entries = entries
	return e, errors.Join(err, r.Err())
}
