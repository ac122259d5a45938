package store

import (
	"encoding/binary"
	"iter"
)

// Pairs is the body of a Paired message. It is QMQ's own layout, so that a send is stored as it came:
//
//	{ length u16 | key | length u16 | value }...      big-endian
type Pairs []byte

// AppendPair returns p with one more pair. Each half must have under 64 KiB.
func AppendPair[K, V string | []byte](p Pairs, key K, value V) Pairs {
	p = append(binary.BigEndian.AppendUint16(p, uint16(len(key))), key...)
	return append(binary.BigEndian.AppendUint16(p, uint16(len(value))), value...)
}

// Cut splits off the first pair, and reports false if there is no whole one.
func (p Pairs) Cut() (key, value []byte, rest Pairs, ok bool) {
	if key, rest, ok = p.cutHalf(); ok {
		value, rest, ok = rest.cutHalf()
	}
	return key, value, rest, ok
}

func (p Pairs) cutHalf() (half []byte, rest Pairs, ok bool) {
	if len(p) < 2 {
		return nil, nil, false
	}
	end := 2 + int(binary.BigEndian.Uint16(p))
	if end > len(p) {
		return nil, nil, false
	}
	return p[2:end:end], p[end:], true
}

// All yields each key with its value.
func (p Pairs) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for key, value, rest, ok := p.Cut(); ok && yield(key, value); {
			key, value, rest, ok = rest.Cut()
		}
	}
}

// Get returns the value of key, or nil. Of repeated keys the last counts, as it does in the clients' maps.
func (p Pairs) Get(key string) (value []byte) {
	for k, v := range p.All() {
		if string(k) == key {
			value = v
		}
	}
	return value
}

// Pairs returns the body of a Paired message, and nothing for any other.
func (m *Message) Pairs() Pairs {
	if !m.Paired {
		return nil
	}
	return m.Body
}
