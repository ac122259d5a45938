package store

import (
	"math/bits"

	"github.com/cespare/xxhash/v2"
)

// coldTopics is where topics and their queues outgrow a processor's cache.
const coldTopics = 2048

// topicCache finds most topics for Apply in one step, and without the branches of a map, which
// keep a processor from looking ahead. A slot holds the last topic found whose name leads there.
type topicCache struct {
	slots []*topic
	// warmed keeps the compiler from dropping the reads of warm.
	warmed int64
}

func (c *topicCache) slot(name []byte) **topic {
	return &c.slots[xxhash.Sum64(name)&uint64(len(c.slots)-1)]
}

// fit keeps collisions rare among so many topics.
func (c *topicCache) fit(topics int) {
	if size := 4 << bits.Len(uint(topics)); size > len(c.slots) {
		c.slots = make([]*topic, size)
	}
}

// topicNamed needs mu, and not only to read.
func (s *Store) topicNamed(name []byte) *topic {
	s.topicCache.fit(len(s.topics))
	slot := s.topicCache.slot(name)
	if t := *slot; t == nil || t.name != string(name) {
		*slot = s.topics[string(name)]
	}
	return *slot
}

func (s *Store) uncacheTopic(t *topic) {
	s.topicCache.fit(len(s.topics))
	*s.topicCache.slot([]byte(t.name)) = nil
}

// warmQueues reads the memory that the sends among the first few records are about to change, and
// returns how many bytes follow those. One send at a time would wait for five cache misses in a
// row, and the processor overlaps those of a short loop.
func (s *Store) warmQueues(records []byte) (coldBytes int) {
	if len(s.topics) < coldTopics {
		return 0
	}
	s.topicCache.fit(len(s.topics))
	hints := make([]destinationHint, 0, 32)
	for len(records) > 0 && len(hints) < cap(hints) {
		kind, fields, rest, _ := cutRecord(records) // apply reports a malformed record
		if records = rest; kind == kindSend {
			head, _, _ := decodeSend(fields)
			hints = append(hints, destinationHint{slot: s.topicCache.slot(head.topic), index: head.queue})
		}
	}
	s.topicCache.warm(hints)
	return len(records)
}

type destinationHint struct {
	slot  **topic
	index int
	queue *queue
}

func (c *topicCache) warm(hints []destinationHint) {
	var sum int64
	for i, h := range hints {
		if t := *h.slot; t != nil && t.name != "" && uint(h.index) < uint(len(t.queues)) {
			q := t.queues[h.index]
			hints[i].queue = q
			sum += int64(t.name[0]) + int64(t.id) + int64(t.settings.MaxFailures) + int64(q.index) + q.bytes + q.recent.storedAt + int64(q.recent.first)
		}
	}
	for _, h := range hints {
		if q := h.queue; q != nil && len(q.recent.open) > 0 {
			sum += int64(q.recent.open[len(q.recent.open)-1])
		}
	}
	c.warmed = sum
}
