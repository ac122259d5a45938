package catalogue

import "github.com/millrace/millrace/dataplane/codec"

const kindStanding kind = 8

// Standing says whether a QMQ consumer, or with no Client its whole group, has been taken off a topic.
// One that is back online stays as a tombstone.
type Standing struct {
	Topic, Group, Client string
	Offline              bool
	Version              uint64
}

// Key implements Entry. No group's name has a slash.
func (s Standing) Key() Key {
	return Key{kind: kindStanding, name: s.Topic, group: s.Group + "/" + s.Client}
}

func (s Standing) join(other Entry) Entry {
	o, _ := other.(Standing)
	if s.Version > o.Version || s.Version == o.Version && s.Offline {
		return s
	}
	return o
}

func (s Standing) encode(w codec.Writer) codec.Writer {
	return w.Uint(uint64(kindStanding)).Text(s.Topic).Text(s.Group).Text(s.Client).Bool(s.Offline).Uint(s.Version)
}

func decodeStanding(r *codec.Reader) Standing {
	return Standing{Topic: r.Text(), Group: r.Text(), Client: r.Text(), Offline: r.Bool(), Version: r.Uint()}
}
