package store

import (
	"encoding/binary"
	"hash/crc32"
	"iter"
	"net/netip"

	"github.com/millrace/millrace/dataplane/codec"
)

// Position names one stored message within its broker group, for good: it is the
// same on every replica and wherever the bytes move. It counts up from 1, and leaps
// to a new epoch, the top 16 bits, when a group is restored.
type Position uint64

// Offset is a message's place in its queue, counted from 0.
type Offset int64

// Compression says how a producer compressed a body. The broker never inflates one.
type Compression uint8

// The compressions that producers use.
const (
	Uncompressed Compression = iota
	Zlib
	LZ4
	Zstd
)

// Message is what a producer hands over, whatever its protocol. Its byte slices
// are views: whoever passes a Message says how long they last.
type Message struct {
	// ID is the producer's name for the message. It may be empty, and need not be unique.
	ID         []byte
	Tags       Tags
	Properties Properties
	Body       []byte

	// Paired is set if Body is Pairs, which a consumer that expects bytes must be given in another form.
	Paired      bool
	Compression Compression
	// Flag is the application's own.
	Flag int32
	// Failures counts the deliveries that a consumer has handed back.
	Failures int32
	// BornAt is the producer's clock, in Unix milliseconds.
	BornAt   int64
	BornHost netip.AddrPort
}

// Size returns the bytes of all that the producer gave.
func (m *Message) Size() int { return len(m.ID) + len(m.Tags) + len(m.Properties) + len(m.Body) }

// Stored is a message with its place in the broker.
type Stored struct {
	Message
	Offset   Offset
	Position Position
	// StoredAt is when it joined its queue, in Unix milliseconds. It never goes back within a queue.
	StoredAt int64
}

// Tags is a packed list of tags.
type Tags []byte

// Append returns t with one more tag.
func (t Tags) Append(tag []byte) Tags { return Tags(codec.Writer(t).Bytes(tag)) }

// All yields each tag.
func (t Tags) All() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for r := codec.NewReader(t); r.More() && yield(r.Bytes()); {
		}
	}
}

// Properties is a packed list of keys and values.
type Properties []byte

// Append returns p with one more property.
func (p Properties) Append(key, value []byte) Properties {
	return Properties(codec.Writer(p).Bytes(key).Bytes(value))
}

// All yields each key with its value.
func (p Properties) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for r := codec.NewReader(p); r.More() && yield(r.Bytes(), r.Bytes()); {
		}
	}
}

// Get returns the value of key, or nil.
func (p Properties) Get(key string) []byte {
	for k, value := range p.All() {
		if string(k) == key {
			return value
		}
	}
	return nil
}

// A message is read by itself, without the log record around it, so it has a
// checksum of its own:
//
//	size u32 | crc u32 | id | tags | properties | form | flag | failures | bornAt | bornIP | bornPort | body
//
// size counts all of it, and the CRC-32C covers what follows the crc field. form is the compression, plus formPaired.
const (
	messageHeadBytes = 8
	formPaired       = 64
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func appendMessage(w codec.Writer, m *Message) codec.Writer {
	start := len(w)
	w = append(w, make([]byte, messageHeadBytes)...)
	w = w.Bytes(m.ID).Bytes(m.Tags).Bytes(m.Properties)
	form := uint64(m.Compression)
	if m.Paired {
		form |= formPaired
	}
	w = w.Uint(form).Int(int64(m.Flag)).Int(int64(m.Failures)).Int(m.BornAt)
	ip := m.BornHost.Addr().As16()
	w = w.Bytes(ip[len(ip)-m.BornHost.Addr().BitLen()/8:]).Uint(uint64(m.BornHost.Port()))
	w = append(w, m.Body...)
	binary.LittleEndian.PutUint32(w[start:], uint32(len(w)-start))
	binary.LittleEndian.PutUint32(w[start+4:], crc32.Checksum(w[start+messageHeadBytes:], castagnoli))
	return w
}

// cutMessage splits the first encoded message off b. It returns nil if there is none.
func cutMessage(b []byte) (encoded, rest []byte) {
	if len(b) < messageHeadBytes {
		return nil, nil
	}
	size := uint64(binary.LittleEndian.Uint32(b))
	if size < messageHeadBytes || size > uint64(len(b)) {
		return nil, nil
	}
	return b[:size], b[size:]
}

// peekMessage returns the two fields that apply needs.
func peekMessage(encoded []byte) (id []byte, tags Tags) {
	r := codec.NewReader(encoded[messageHeadBytes:])
	return r.Bytes(), r.Bytes()
}

// decodeMessage reports false if encoded is not one intact message.
func decodeMessage(encoded []byte, m *Message) bool {
	if whole, rest := cutMessage(encoded); whole == nil || len(rest) > 0 ||
		binary.LittleEndian.Uint32(encoded[4:]) != crc32.Checksum(encoded[messageHeadBytes:], castagnoli) {
		return false
	}
	return parseMessage(encoded, m)
}

// parseMessage is decodeMessage for bytes that have been checked.
func parseMessage(encoded []byte, m *Message) bool {
	r := codec.NewReader(encoded[messageHeadBytes:])
	m.ID, m.Tags, m.Properties = r.Bytes(), r.Bytes(), r.Bytes()
	form := r.Uint()
	m.Paired, m.Compression = form&formPaired != 0, Compression(form&^formPaired)
	m.Flag, m.Failures, m.BornAt = int32(r.Int()), int32(r.Int()), r.Int()
	ip, _ := netip.AddrFromSlice(r.Bytes())
	m.BornHost = netip.AddrPortFrom(ip, uint16(r.Uint()))
	m.Body = r.Rest()
	return r.Err() == nil
}
