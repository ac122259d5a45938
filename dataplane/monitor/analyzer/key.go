package analyzer

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/millrace/millrace/dataplane/monitor/field"
)

// The lengths at which text is cut.
const (
	// MaxLabelBytes applies to a domain, a type, a machine and a status.
	MaxLabelBytes = 128
	// MaxNameBytes applies to a name, a peer and a detail.
	MaxNameBytes = 512
)

// Clip returns as much of raw as can affect Clean.
func Clip(raw []byte, maxBytes int) []byte { return raw[:min(len(raw), maxBytes+utf8.UTFMax)] }

// Clean returns a client's text as valid UTF-8 of at most maxBytes.
func Clean(raw []byte, maxBytes int) string {
	const ellipsis = "…"
	text := strings.ToValidUTF8(string(Clip(raw, maxBytes)), "\uFFFD")
	if len(text) <= maxBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxBytes-len(ellipsis)], "") + ellipsis
}

func (k *Key) each(change func(text []byte, maxBytes int) []byte) Key {
	return Key{
		change(k.Type, MaxLabelBytes), change(k.Name, MaxNameBytes), change(k.Peer, MaxNameBytes),
		change(k.Detail, MaxNameBytes), change(k.Machine, MaxLabelBytes),
	}
}

func (k *Key) cleaned() *Key {
	clean := k.each(func(text []byte, maxBytes int) []byte { return []byte(Clean(text, maxBytes)) })
	return &clean
}

// encode appends type, name, peer, detail and machine, each led by its length.
func (k *Key) encode(dst []byte) []byte {
	return field.AppendBytes(field.AppendBytes(k.encodeName(dst), k.Detail), k.Machine)
}

// encodeClipped is encode, for as much of the key as can affect cleaned. Every entry comes through it.
func (k *Key) encodeClipped(dst []byte) []byte {
	size := len(k.Type) + len(k.Name) + len(k.Peer) + len(k.Detail) + len(k.Machine)
	if size >= 0x80 {
		clipped := k.each(Clip)
		return clipped.encode(dst)
	}
	at := len(dst)
	dst = slices.Grow(dst, size+5)[:at+size+5]
	put := func(text []byte) {
		if dst[at], at = byte(len(text)), at+1; len(text) > 0 {
			at += copy(dst[at:], text)
		}
	}
	put(k.Type)
	put(k.Name)
	put(k.Peer)
	put(k.Detail)
	put(k.Machine)
	return dst
}

// appendCleanKey appends a cell's key, led by its length. A cell is found by what the client
// sent, and stored under what that means.
func (t *Table) appendCleanKey(dst []byte, key string) []byte {
	// The lengths in a short key are ASCII, so it is valid just if its parts are.
	if t.isReport() || len(key) <= MaxLabelBytes && utf8.ValidString(key) {
		return field.AppendBytes(dst, key)
	}
	var k Key
	k.decode([]byte(key))
	t.key = k.cleaned().encode(t.key[:0])
	return field.AppendBytes(dst, t.key)
}

func (k *Key) encodeName(dst []byte) []byte {
	return field.AppendBytes(field.AppendBytes(field.AppendBytes(dst, k.Type), k.Name), k.Peer)
}

func (k *Key) decode(encoded []byte) bool {
	r := field.NewReader(encoded)
	k.read(&r)
	return !r.Failed()
}

// textsOf returns the fields of an encoded key, which share its memory.
func textsOf(key string) (texts [5]string) {
	r := field.NewReader([]byte(key))
	for i := range texts {
		length := len(r.Bytes())
		texts[i] = key[r.Offset()-length : r.Offset()]
	}
	return texts
}

func (k *Key) read(r *field.Reader) {
	k.Type, k.Name, k.Peer, k.Detail, k.Machine = r.Bytes(), r.Bytes(), r.Bytes(), r.Bytes(), r.Bytes()
}
