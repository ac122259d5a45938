package catalogue

import (
	"fmt"
	"math"
	"time"

	"github.com/millrace/millrace/dataplane/codec"
)

// An entry has one form in the log, in the checkpoint and between groups: its kind, and
// then the fields that its encode method lists. A change of form takes a new kind.
type kind uint8

const (
	kindGroup kind = iota + 1
	kindTopic
	kindSubscription
	kindConsumerGroup
)

type encoder interface {
	encode(codec.Writer) codec.Writer
}

func (g Group) encode(w codec.Writer) codec.Writer {
	w = w.Uint(uint64(kindGroup)).Text(g.ID).Text(g.Name).Uint(g.Life).Uint(g.Version).Uint(uint64(g.State))
	return w.Int(g.JoinedAt).Int(g.RemovedAt).Text(g.Address).Text(g.PeerAddress).Text(g.QMQAddress).Int(int64(g.Retention))
}

func (t Topic) encode(w codec.Writer) codec.Writer {
	w = w.Uint(uint64(kindTopic)).Text(t.Name).Uint(uint64(t.Queues)).Bool(t.DeadLetters)
	w = encodeNames(w.Uint(t.Pin.Version), t.Pin.Groups).Uint(uint64(t.Pin.Queues))
	return t.Deleted.encode(t.Settings.Encode(encodeNames(w, t.Holders)))
}

func (s Subscription) encode(w codec.Writer) codec.Writer {
	w = w.Uint(uint64(kindSubscription)).Text(s.Topic).Text(s.Group).Uint(uint64(s.Start)).Int(s.Since).Int(s.SeenAt).Uint(uint64(len(s.Cohorts)))
	for _, c := range s.Cohorts {
		w = w.Uint(c.ID).Text(c.Choice).Int(c.SeenAt)
	}
	return w
}

func encodeNames(w codec.Writer, names []string) codec.Writer {
	w = w.Uint(uint64(len(names)))
	for _, name := range names {
		w = w.Text(name)
	}
	return w
}

func decodeNames(r *codec.Reader) (names []string) {
	for n := r.Uint(); n > 0 && r.Err() == nil; n-- {
		names = append(names, r.Text())
	}
	return NameSet(names)
}

// Encode appends the key, for use in a key-value store.
func (k Key) Encode(w codec.Writer) codec.Writer {
	return w.Uint(uint64(k.kind)).Text(k.name).Text(k.group)
}

// Encode appends entries to w.
func Encode(w codec.Writer, entries ...Entry) codec.Writer {
	for _, e := range entries {
		w = e.encode(w)
	}
	return w
}

// Decode reads what Encode wrote, and refuses an entry that no group could have made.
func Decode(encoded []byte) (entries []Entry, err error) {
	for r := codec.NewReader(encoded); r.More(); {
		e, valid := decodeEntry(&r)
		if err := r.Err(); err != nil {
			return nil, fmt.Errorf("catalogue entry %d: %w", len(entries)+1, err)
		}
		if !valid {
			return nil, fmt.Errorf("catalogue entry %d has a kind or a value that is unknown to this release", len(entries)+1)
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func decodeEntry(r *codec.Reader) (_ Entry, valid bool) {
	switch r.Uint() {
	case uint64(kindGroup):
		g := Group{
			ID: r.Text(), Name: r.Text(), Life: r.Uint(), Version: r.Uint(), State: State(r.Uint()),
			JoinedAt: r.Int(), RemovedAt: r.Int(), Address: r.Text(), PeerAddress: r.Text(), QMQAddress: r.Text(),
			Retention: time.Duration(r.Int()),
		}
		return g, g.ID != "" && g.Name != "" && g.State <= Removed
	case uint64(kindTopic):
		t := Topic{
			Name: r.Text(), Queues: int(r.Uint()), DeadLetters: r.Bool(),
			Pin: Pin{Version: r.Uint(), Groups: decodeNames(r), Queues: int(r.Uint())}, Holders: decodeNames(r),
			Settings: DecodeTopicSettings(r), Deleted: decodeDeletion(r),
		}
		return t, (0 < t.Queues || t.Queues == 0 && t.Deleted.Count > 0) && t.Queues <= math.MaxUint16 && 0 <= t.Pin.Queues && t.Pin.Queues <= t.Queues
	case uint64(kindConsumerGroup):
		g := ConsumerGroup{Name: r.Text(), Settings: DecodeConsumerSettings(r), Deleted: decodeDeletion(r), Purged: r.Bool()}
		return g, g.Name != ""
	case uint64(kindStanding):
		s := decodeStanding(r)
		return s, s.Topic != "" && s.Group != ""
	case uint64(kindSubscription):
		s := Subscription{Topic: r.Text(), Group: r.Text(), Start: Start(r.Uint()), Since: r.Int(), SeenAt: r.Int()}
		for n := r.Uint(); n > 0 && r.Err() == nil; n-- {
			s.Cohorts = append(s.Cohorts, Cohort{ID: r.Uint(), Choice: r.Text(), SeenAt: r.Int()})
		}
		return s.With(), s.Start <= StartEarliest
	}
	return nil, false
}
