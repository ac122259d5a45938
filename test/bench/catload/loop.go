package catload

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/klauspost/compress/s2"
)

// loop is the least that any monitor must do, with no socket, disk or index: decode each tree,
// count its nodes by domain, type and name with a sketch of each transaction's durations,
// and compress the frames in blocks. It trusts its input.
type loop struct {
	rows map[string]*row

	rest, key, compressed []byte
	open                  []*row
}

type row struct {
	count, failures int64
	durations       *ddsketch.DDSketch
}

const blockBytes = 256 << 10

// TimeLoop returns how many of a site's requests the loop takes in a second.
func TimeLoop(site Site, length time.Duration) (float64, error) {
	t, l := NewTraffic(site), &loop{rows: map[string]*row{}}
	var stream []byte
	for turn := 0; len(stream) < 32<<20; turn++ {
		stream = t.AppendBurst(stream, turn)
	}
	l.run(stream) // makes the rows
	var passes int64
	began := time.Now()
	for ; passes == 0 || time.Since(began) < length; passes++ {
		l.run(stream)
	}
	perSecond := float64(passes*t.Frames) / time.Since(began).Seconds()

	var counted, sent int64
	for _, r := range l.rows {
		counted += r.count
	}
	for _, d := range t.domains {
		sent += (passes + 1) * (d.transactions + d.events)
	}
	if counted != sent {
		return 0, fmt.Errorf("the loop counted %d of %d nodes", counted, sent)
	}
	return perSecond, nil
}

// run takes whole NT1 frames.
func (l *loop) run(stream []byte) {
	for block, at := 0, 0; at < len(stream); {
		end := at + 4 + int(binary.BigEndian.Uint32(stream[at:]))
		l.count(stream[at+4+len("NT1") : end])
		if at = end; at-block >= blockBytes || at == len(stream) {
			l.compressed, block = s2.Encode(l.compressed[:cap(l.compressed)], stream[block:at]), at
		}
	}
}

func (l *loop) count(tree []byte) {
	l.rest = tree
	l.key = appendStrings(l.key[:0], l.text())
	domainBytes := len(l.key)
	for range 9 {
		l.text()
	}
	for len(l.rest) > 0 {
		tag := l.rest[0]
		l.rest = l.rest[1:]
		if tag == 'T' {
			r := l.open[len(l.open)-1]
			l.open = l.open[:len(l.open)-1]
			l.finish(r)
			_ = r.durations.Add(float64(l.number())) // It refuses only what is no duration.
			continue
		}
		l.number()
		if r := l.row(domainBytes); tag == 't' {
			l.open = append(l.open, r)
		} else {
			l.finish(r)
		}
	}
}

// row reads a type and a name.
func (l *loop) row(domainBytes int) *row {
	record := l.rest
	l.text()
	l.text()
	l.key = append(l.key[:domainBytes], record[:len(record)-len(l.rest)]...)
	r := l.rows[string(l.key)]
	if r == nil {
		r = &row{}
		r.durations, _ = ddsketch.LogUnboundedDenseDDSketch(0.01) // It fails only outside (0, 1).
		l.rows[string(l.key)] = r
	}
	return r
}

// finish reads a status and data.
func (l *loop) finish(r *row) {
	if r.count++; string(l.text()) != "0" {
		r.failures++
	}
	l.text()
}

func (l *loop) number() uint64 {
	n, size := binary.Uvarint(l.rest)
	l.rest = l.rest[size:]
	return n
}

func (l *loop) text() (text []byte) {
	n := l.number()
	text, l.rest = l.rest[:n], l.rest[n:]
	return text
}
