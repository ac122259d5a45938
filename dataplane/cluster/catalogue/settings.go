package catalogue

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/millrace/millrace/dataplane/codec"
)

// Deletion is the tombstone of a topic or a consumer group. It stays when the name is used
// again, so that a broker group which missed it still drops what it has from before.
type Deletion struct {
	// Count is how often the name has been deleted. An entry with a higher count replaces one with a lower.
	Count uint64
	// At is in Unix milliseconds.
	At int64
	// From holds, in order, the UUIDs of the broker groups that were in the cluster. One that
	// joins later with something of that name keeps it.
	From []string
}

// Next returns the tombstone that follows d.
func (d Deletion) Next(at int64, groups Directory) Deletion {
	next := Deletion{Count: d.Count + 1, At: at}
	for _, g := range groups.Present() {
		next.From = append(next.From, g.ID)
	}
	next.From = NameSet(next.From)
	return next
}

// Befalls reports whether a broker group that knew only of known must now delete what it has.
func (d Deletion) Befalls(groupID string, known Deletion) bool {
	return d.Count > known.Count && slices.Contains(d.From, groupID)
}

// join is for equal counts.
func (d Deletion) join(o Deletion) Deletion {
	return Deletion{Count: d.Count, At: max(d.At, o.At), From: NameSet(slices.Concat(d.From, o.From))}
}

func (d Deletion) encode(w codec.Writer) codec.Writer {
	return encodeNames(w.Uint(d.Count).Int(d.At), d.From)
}

func decodeDeletion(r *codec.Reader) Deletion {
	return Deletion{Count: r.Uint(), At: r.Int(), From: decodeNames(r)}
}

// TopicSettings are what an administrator has chosen for a topic. The zero value is the default.
type TopicSettings struct {
	// Version orders changes, and is set by the store.
	Version uint64
	// WriteQueues, unless 0, is how many of the queues producers are offered.
	WriteQueues       int
	NoSend, NoConsume bool
	// MaxFailures, unless 0, is the most retries that any group makes of its messages.
	MaxFailures int32
	// Extra is kept for a protocol's own tools, and means nothing to the broker.
	Extra string
}

// Offered returns how many of a topic's queues producers are offered.
func (s TopicSettings) Offered(queues int) int { return min(cmp.Or(s.WriteQueues, queues), queues) }

// Encode appends the settings.
func (s TopicSettings) Encode(w codec.Writer) codec.Writer {
	return w.Uint(s.Version).Uint(uint64(s.WriteQueues)).Bool(s.NoSend).Bool(s.NoConsume).Int(int64(s.MaxFailures)).Text(s.Extra)
}

// DecodeTopicSettings reads what Encode wrote.
func DecodeTopicSettings(r *codec.Reader) TopicSettings {
	return TopicSettings{Version: r.Uint(), WriteQueues: int(r.Uint() & math.MaxUint16), NoSend: r.Bool(), NoConsume: r.Bool(), MaxFailures: int32(r.Int()), Extra: r.Text()}
}

func (s TopicSettings) join(o TopicSettings) TopicSettings {
	if cmp.Or(cmp.Compare(s.Version, o.Version), slices.Compare(s.Encode(nil), o.Encode(nil))) < 0 {
		return o
	}
	return s
}

// ConsumerSettings are what an administrator has chosen for a consumer group. The zero value is the default.
type ConsumerSettings struct {
	// Version orders changes, and is set by the store.
	Version uint64
	// A Paused group gets no messages, and goes on holding them.
	Paused, NoBroadcast bool
	// MaxFailures, unless 0, is for the consumers that name no limit of their own.
	MaxFailures int32
	// Leased names, with spaces between, the topics that it is told to consume by lease if it asks.
	Leased string
	// Extra is kept for a protocol's own tools, and means nothing to the broker.
	Extra string
}

// Leases reports whether Leased names a topic.
func (s ConsumerSettings) Leases(topic string) bool {
	return slices.Contains(strings.Fields(s.Leased), topic)
}

// Encode appends the settings.
func (s ConsumerSettings) Encode(w codec.Writer) codec.Writer {
	return w.Uint(s.Version).Bool(s.Paused).Bool(s.NoBroadcast).Int(int64(s.MaxFailures)).Text(s.Leased).Text(s.Extra)
}

// DecodeConsumerSettings reads what Encode wrote.
func DecodeConsumerSettings(r *codec.Reader) ConsumerSettings {
	return ConsumerSettings{Version: r.Uint(), Paused: r.Bool(), NoBroadcast: r.Bool(), MaxFailures: int32(r.Int()), Leased: r.Text(), Extra: r.Text()}
}

// ConsumerGroup is a consumer group that has been given settings, or been deleted.
type ConsumerGroup struct {
	Name     string
	Settings ConsumerSettings
	Deleted  Deletion
	// Purged says that the deletion took the group's offsets too.
	Purged bool
}

// Key implements Entry.
func (g ConsumerGroup) Key() Key { return Key{kind: kindConsumerGroup, name: g.Name} }

func (g ConsumerGroup) join(other Entry) Entry {
	o, _ := other.(ConsumerGroup)
	switch {
	case g.Deleted.Count > o.Deleted.Count:
		return g
	case g.Deleted.Count < o.Deleted.Count:
		return o
	}
	g.Deleted, g.Purged = g.Deleted.join(o.Deleted), g.Purged || o.Purged
	if cmp.Or(cmp.Compare(g.Settings.Version, o.Settings.Version), slices.Compare(g.Settings.Encode(nil), o.Settings.Encode(nil))) < 0 {
		g.Settings = o.Settings
	}
	return g
}

func (g ConsumerGroup) encode(w codec.Writer) codec.Writer {
	return g.Deleted.encode(g.Settings.Encode(w.Uint(uint64(kindConsumerGroup)).Text(g.Name))).Bool(g.Purged)
}
