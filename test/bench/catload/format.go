package catload

import (
	"encoding/binary"
	"strconv"
	"time"
)

// A format appends the records of a tree.
type format interface {
	header(dst []byte, now time.Time, fields *[10][]byte) []byte
	begin(dst []byte, n *node) []byte
	end(dst []byte, n *node) []byte
	leaf(dst []byte, tag byte, n *node) []byte
}

type node struct {
	typ, name, status, data []byte
	micros                  int64
}

func appendStrings(dst []byte, texts ...[]byte) []byte {
	for _, text := range texts {
		dst = append(binary.AppendUvarint(dst, uint64(len(text))), text...)
	}
	return dst
}

// nt1 is the binary format.
type nt1 struct{ milli uint64 }

func (f *nt1) header(dst []byte, now time.Time, fields *[10][]byte) []byte {
	f.milli = uint64(now.UnixMilli())
	return appendStrings(append(dst, "NT1"...), fields[:]...)
}

func (f *nt1) begin(dst []byte, n *node) []byte {
	return appendStrings(binary.AppendUvarint(append(dst, 't'), f.milli), n.typ, n.name)
}

func (*nt1) end(dst []byte, n *node) []byte {
	return binary.AppendUvarint(appendStrings(append(dst, 'T'), n.status, n.data), uint64(n.micros))
}

func (f *nt1) leaf(dst []byte, tag byte, n *node) []byte {
	return appendStrings(binary.AppendUvarint(append(dst, tag), f.milli), n.typ, n.name, n.status, n.data)
}

// pt1 is the text format.
type pt1 struct {
	now   time.Time
	stamp []byte
}

func appendFields(dst []byte, texts ...[]byte) []byte {
	for _, text := range texts {
		dst = append(append(dst, '\t'), text...)
	}
	return dst
}

func (f *pt1) header(dst []byte, now time.Time, fields *[10][]byte) []byte {
	if !now.Equal(f.now) {
		f.now, f.stamp = now, now.UTC().AppendFormat(f.stamp[:0], "2006-01-02 15:04:05.000")
	}
	return append(appendFields(append(dst, "PT1"...), fields[:]...), '\n')
}

func (f *pt1) line(dst []byte, tag byte, texts ...[]byte) []byte {
	return append(appendFields(append(append(dst, tag), f.stamp...), texts...), "\t\n"...)
}

func (f *pt1) begin(dst []byte, n *node) []byte { return f.line(dst, 't', n.typ, n.name) }

func (f *pt1) end(dst []byte, n *node) []byte {
	duration := append(strconv.AppendInt(make([]byte, 0, 24), n.micros, 10), "us"...)
	return f.line(dst, 'T', n.typ, n.name, n.status, duration, n.data)
}

func (f *pt1) leaf(dst []byte, tag byte, n *node) []byte {
	return f.line(dst, tag, n.typ, n.name, n.status, n.data)
}
