package store

import (
	"hash/crc32"
	"slices"
)

// tagMask has two bits set for each tag of a message. It sits in the consumer
// log, so that most messages that a filter rejects are never read.
type tagMask uint32

func maskOfTag(tag []byte) tagMask {
	hash := crc32.Checksum(tag, castagnoli)
	return 1<<(hash%32) | 1<<(hash/32%32)
}

func maskOf(tags Tags) (mask tagMask) {
	for tag := range tags.All() {
		mask |= maskOfTag(tag)
	}
	return mask
}

// Filter chooses messages. The zero Filter chooses all.
type Filter struct {
	tags  []string
	masks []tagMask
}

// AnyTag chooses the messages that have one of tags, or all if there are none.
func AnyTag(tags ...string) Filter {
	f := Filter{tags: tags}
	for _, tag := range tags {
		f.masks = append(f.masks, maskOfTag([]byte(tag)))
	}
	return f
}

func (f Filter) mayMatch(mask tagMask) bool {
	return len(f.masks) == 0 || slices.ContainsFunc(f.masks, func(wanted tagMask) bool { return mask&wanted == wanted })
}

func (f Filter) matches(m *Message) bool {
	for tag := range m.Tags.All() {
		if slices.Contains(f.tags, string(tag)) {
			return true
		}
	}
	return len(f.tags) == 0
}
