package wire

import "fmt"

// Consumer begins a pull and an ack:
//
//	subject str | group str | id str
type Consumer struct{ Subject, Group, ID string }

func (r *reader) consumer() Consumer { return Consumer{r.text(), r.text(), r.text()} }

func (c Consumer) append(dst []byte) []byte {
	return appendText(appendText(appendText(dst, c.Subject), c.Group), c.ID)
}

// TagMode says how a pull's tags choose messages.
type TagMode int16

// The modes. Without tags, each chooses all.
const (
	NoTags TagMode = iota
	AnyTag
	AllTags
)

const (
	filterTags        = 1
	filterEnvironment = 2
)

// Pull asks for messages:
//
//	consumer | count i32 | -1 i64 | begin i64 | last i64 | timeout i64 | broadcast i8 | filters
//
//	filters, version 8    tags
//	filters, version 9    count i32 | { 1 i16 | tags  or  2 i16 | environment str | part str }...
//	tags                  mode i16 | count i8 | tag str...
type Pull struct {
	Consumer
	Count int32
	// Begin is the lowest sequence whose ack is unconfirmed, and Last the latest received. Each is -1 for none.
	Begin, Last   int64
	TimeoutMillis int64
	Broadcast     bool
	Mode          TagMode
	Tags          []string
}

// DecodePull steps over filters by environment, as QMQ's own broker does by default.
func DecodePull(body []byte, v Version) (Pull, error) {
	r := reader{rest: body}
	p := Pull{Consumer: r.consumer(), Count: r.int32()}
	_, p.Begin, p.Last, p.TimeoutMillis, p.Broadcast = r.int64(), r.int64(), r.int64(), r.int64(), r.bool()
	if v == Version8 {
		p.readTags(&r)
	}
	if v < Version9 {
		return p, r.err
	}
	for filters := r.int32(); filters > 0 && r.err == nil; filters-- {
		switch kind := r.int16(); {
		case kind == filterTags:
			p.readTags(&r)
		case kind == filterEnvironment:
			_, _ = r.bytes(), r.bytes()
		case r.err == nil:
			return p, fmt.Errorf("%w: filter type %d is unknown", ErrMalformed, kind)
		}
	}
	return p, r.err
}

func (p *Pull) readTags(r *reader) {
	if len(p.Tags) > 0 {
		r.fail() // no client sends two lists
	}
	if p.Mode = TagMode(r.int16()); p.Mode < NoTags || p.Mode > AllTags {
		r.fail()
	}
	for range r.int8() {
		p.Tags = append(p.Tags, r.text())
	}
}

// Append appends the pull.
func (p *Pull) Append(dst []byte, v Version) []byte {
	dst = appendInt64(appendInt32(p.append(dst), p.Count), -1)
	dst = appendBool(appendInt64(appendInt64(appendInt64(dst, p.Begin), p.Last), p.TimeoutMillis), p.Broadcast)
	if v < Version8 {
		return dst
	}
	if v > Version8 {
		dst = appendInt16(appendInt32(dst, 1), filterTags)
	}
	dst = append(appendInt16(dst, int(p.Mode)), byte(len(p.Tags)))
	for _, tag := range p.Tags {
		dst = appendText(dst, tag)
	}
	return dst
}

// Ack confirms the sequences from First to Last. With a negative First it is a heartbeat:
//
//	consumer | first i64 | last i64 | broadcast i8, from version 8
type Ack struct {
	Consumer
	First, Last int64
	Broadcast   bool
}

// DecodeAck reads an ack.
func DecodeAck(body []byte, v Version) (Ack, error) {
	r := reader{rest: body}
	a := Ack{Consumer: r.consumer(), First: r.int64(), Last: r.int64(), Broadcast: v >= Version8 && r.bool()}
	return a, r.err
}

// Append appends the ack.
func (a *Ack) Append(dst []byte, v Version) []byte {
	if dst = appendInt64(appendInt64(a.append(dst), a.First), a.Last); v >= Version8 {
		dst = appendBool(dst, a.Broadcast)
	}
	return dst
}
