package broker

import (
	"hash/maphash"
	"time"
)

// sendTallies counts sends by edge. When each send is to another of many topics, names and
// maps would cost more than the send does, so it finds an edge by a 64-bit hash alone.
type sendTallies struct {
	byHash map[uint64]*sendTally
	others sendTally
}

type sendTally struct {
	Sending
	// quick is the start of ByMillis.
	quick [16]int64
	edge  Edge
}

var topicSeed, producerSeed = maphash.MakeSeed(), maphash.MakeSeed()

func (t *sendTallies) of(topic, producer []byte) *sendTally {
	hash := maphash.Bytes(topicSeed, topic) ^ maphash.Bytes(producerSeed, producer)
	switch tally := t.byHash[hash]; {
	case tally != nil:
		return tally
	case len(t.byHash) == MaxEdges:
		return &t.others
	case t.byHash == nil:
		t.byHash = map[uint64]*sendTally{}
	}
	t.byHash[hash] = &sendTally{edge: Edge{string(topic), string(producer)}}
	return t.byHash[hash]
}

func (t *sendTally) count(sent, refused int64, took time.Duration) {
	t.Sent, t.Refused = t.Sent+sent, t.Refused+refused
	if millis := roundedUpMillis(took); uint64(millis) < uint64(len(t.quick)) {
		t.TotalMillis += float64(took) / float64(time.Millisecond) * float64(sent)
		t.quick[millis] += sent
	} else {
		t.add(took, sent)
	}
}

// byEdge ends the counting.
func (t *sendTallies) byEdge() map[Edge]*Sending {
	sending := make(map[Edge]*Sending, len(t.byHash)+1)
	for _, tally := range t.byHash {
		sending[tally.edge] = tally.total()
	}
	if t.others.Sent > 0 {
		sending[OtherEdges] = t.others.total()
	}
	return sending
}

func (t *sendTally) total() *Sending {
	if t.ByMillis == nil {
		t.ByMillis = map[int64]int64{}
	}
	for millis, messages := range t.quick {
		if messages > 0 {
			t.ByMillis[int64(millis)] = messages
		}
	}
	return &t.Sending
}
