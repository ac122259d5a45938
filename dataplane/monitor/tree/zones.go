package tree

import (
	"hash/crc32"
	"time"
)

// MaxZones is how many senders Zones remembers. One more makes it start afresh.
const MaxZones = 20_000

// Zones remembers, for senders whose times have no zone, how many minutes their
// clocks are ahead of UTC. It is saved with the reports, so that a replay dates
// each tree as before; its keys, checksums of a sender's names, are part of that format.
type Zones map[uint32]int16

// Of returns the offset that was last learned for the sender of a tree.
func (z Zones) Of(h *Header) (offset time.Duration, known bool) {
	minutes, known := z[h.sender()]
	return time.Duration(minutes) * time.Minute, known
}

// Learn sets the offset of a tree's sender.
func (z Zones) Learn(h *Header, offset time.Duration) {
	sender := h.sender()
	if _, known := z[sender]; !known && len(z) >= MaxZones {
		clear(z)
	}
	z[sender] = int16(offset / time.Minute)
}

func (h *Header) sender() (sum uint32) {
	for _, name := range [...][]byte{h.Domain, h.Hostname, h.IP} {
		sum = crc32.Update(sum, crc32.IEEETable, name)
	}
	return sum
}
