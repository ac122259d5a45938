package store

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/wal"
)

const (
	// maxExamined bounds the work of one Read whose filter matches little.
	maxExamined = 16_384
	// maxGapBytes is how much may lie between two messages that one read of the
	// log fetches. Copying that much costs about as much as a system call.
	maxGapBytes = 4096
	// sieveBytes bounds one read for a condition, but gives way to a single message.
	sieveBytes = 128 << 10
)

// Query asks for the messages of one queue, from an offset on.
type Query struct {
	From   QueueName
	Offset Offset
	Filter Filter
	// MaxMessages must be positive. MaxBytes gives way to the first message.
	MaxMessages, MaxBytes int
	// SiftBytes is how much may be read to make up for messages that the filter rejects once they are read.
	SiftBytes int
}

// Page is what a Read found. The next Read reuses its memory, messages included.
type Page struct {
	Messages []Stored
	// Next follows the last message examined. If the query's offset was outside
	// Bounds, it is the nearest one inside.
	Next   Offset
	Bounds Bounds
	// Reset is set, in place of messages, when an administrator has moved the group to Next.
	Reset bool

	refs, chosen []ref
	buf          []byte
	// A condition may reject most of what is read. That goes through sieve, which stays in the
	// processor's cache, and siftedBytes counts the messages that were not kept.
	sieve       []byte
	siftedBytes int
}

func (p *Page) empty() { p.Messages, p.buf, p.siftedBytes = p.Messages[:0], p.buf[:0], 0 }

// Read fills page. Every message is checked against its checksum; a damaged one
// is an error once the messages before it have been returned.
func (s *Store) Read(query Query, page *Page) error {
	for {
		q, bounds, err := s.find(query.From)
		if err != nil {
			return err
		}
		page.empty()
		page.Bounds, page.Reset = bounds, false
		page.Next = min(max(query.Offset, bounds.Min), bounds.Next)
		if page.Next != query.Offset {
			return nil
		}
		if err = s.sift(q, query, page); len(page.Messages) > 0 {
			return nil
		}
		if !errors.Is(err, ErrExpired) {
			return err
		}
	}
}

// sift reads on, in growing steps, while the filter leaves the page short.
func (s *Store) sift(q *queue, query Query, page *Page) error {
	for step := query; ; step.MaxMessages = max(step.MaxMessages, min(2*step.MaxMessages, refsPerBlock)) {
		from, had := page.Next, len(page.Messages)
		if err := s.choose(q, step, page); err != nil {
			page.Next = from
			return err
		}
		err := s.fetch(q, query.Filter, page)
		rejected := len(page.chosen) > len(page.Messages)-had
		if first := from == query.Offset; first && !rejected || page.cut(query) || err != nil || page.Next == page.Bounds.Next ||
			page.ReadBytes() >= query.SiftBytes || page.Next-query.Offset >= maxExamined {
			return err
		}
	}
}

// cut leaves what is beyond the query's limits to the next page, and reports whether this one is full.
func (p *Page) cut(query Query) bool {
	size := 0
	for i := range p.Messages {
		if size += p.Messages[i].Size(); i == query.MaxMessages || i > 0 && size > query.MaxBytes {
			p.Messages, p.Next = p.Messages[:i], p.Messages[i].Offset
			return true
		}
	}
	return len(p.Messages) == query.MaxMessages
}

// choose walks the consumer log for the refs that may match.
func (s *Store) choose(q *queue, query Query, page *Page) (err error) {
	page.chosen, page.Next = page.chosen[:0], q.pastGap(page.Next)
	end := min(page.Bounds.Next, page.Next+maxExamined)
	if g, found := q.gapFrom(page.Next); found {
		end = min(end, g.Min)
	}
	for size, step := 0, query.MaxMessages; page.Next < end; step = max(step, refsPerBlock) {
		if page.refs, err = s.readRefs(page.refs, q, page.Next, min(step, int(end-page.Next))); err != nil {
			return err
		}
		for _, r := range page.refs {
			if query.Filter.mayMatch(r.tags) {
				if size += int(r.size); size > query.MaxBytes && len(page.chosen) > 0 {
					return nil
				}
				page.chosen = append(page.chosen, r)
			}
			if page.Next++; len(page.chosen) == query.MaxMessages {
				return nil
			}
		}
	}
	return nil
}

// fetch adds the chosen messages to page. If it fails, page.Next is the one it failed on.
func (s *Store) fetch(q *queue, filter Filter, page *Page) error {
	sifting, spanBytes := filter.condition != nil, math.MaxInt
	if sifting {
		spanBytes = sieveBytes
	}
	for chosen, prefetched := page.chosen, uint32(0); len(chosen) > 0; {
		near, size := neighbours(chosen, spanBytes)
		chosen = chosen[len(near):]
		var span []byte
		if sifting {
			page.sieve = slices.Grow(page.sieve[:0], size)
			span = page.sieve[:size]
		} else {
			span = page.grow(size)
		}
		began, start := time.Now(), near[0].at
		readErr := s.log.ReadAt(span, start)
		if len(chosen) > 1 && start.Segment() != prefetched && fromDisk(time.Since(began), size) {
			prefetched = start.Segment()
			s.prefetch(chosen, prefetched)
		}
		for _, r := range near {
			encoded, err := span[r.at-start:][:r.size], readErr
			if errors.Is(err, wal.ErrTrimmed) {
				encoded, err = s.readMoved(q, r.offset)
			}
			m := Stored{Offset: r.offset, Position: r.position, StoredAt: r.storedAt}
			if err == nil && !decodeMessage(encoded, &m.Message) {
				err = s.log.Damage(r.at, "a message does not match its checksum")
			}
			switch {
			case err != nil:
				page.Next = r.offset
				return err
			case filter.Matches(&m.Message):
				if sifting {
					parseMessage(append(page.grow(len(encoded))[:0], encoded...), &m.Message)
				}
				page.Messages = append(page.Messages, m)
			case sifting:
				page.siftedBytes += len(encoded)
			}
		}
	}
	return nil
}

// fromDisk guesses whether a read missed the page cache, which copies several bytes in a nanosecond.
func fromDisk(took time.Duration, size int) bool {
	return took > 25*time.Microsecond+time.Duration(size/2)
}

// prefetch has the disk read the refs' messages in one segment all at once, where fetch would wait for each in turn.
func (s *Store) prefetch(refs []ref, segment uint32) {
	for len(refs) > 0 && refs[0].at.Segment() == segment {
		near, size := neighbours(refs, math.MaxInt)
		s.log.Prefetch(near[0].at, size)
		refs = refs[len(near):]
	}
}

// neighbours returns the refs, from the first, that are worth reading as one, and how much of the log they span.
func neighbours(refs []ref, maxBytes int) (near []ref, size int) {
	spanned := func(n int) int { return int(refs[n].at-refs[0].at) + int(refs[n].size) }
	n := 1
	for n < len(refs) && refs[n].at.Segment() == refs[0].at.Segment() &&
		refs[n].at-refs[n-1].at <= wal.Address(refs[n-1].size)+maxGapBytes && spanned(n) <= maxBytes {
		n++
	}
	return refs[:n], spanned(n - 1)
}

// ReadBytes returns about how much of the log was read for the page.
func (p *Page) ReadBytes() int { return len(p.buf) + p.siftedBytes }

// grow returns n more bytes of the page's buffer. Earlier ones stay valid.
func (p *Page) grow(n int) []byte {
	start := len(p.buf)
	p.buf = slices.Grow(p.buf, n)[:start+n]
	return p.buf[start:]
}
