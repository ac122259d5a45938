package store

import (
	"errors"

	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/kv"
)

// Parcel is one timer's messages, or a run of dead letters, on the way to another group.
type Parcel struct {
	Topic string
	// Contents are the fields of a send record, for OpenParcel. Each message keeps its checksum.
	Contents []byte
	Receipt  Receipt
}

// Receipt is the record that deletes a parcel's messages here, once another group has them.
type Receipt struct {
	// These name a timer, or else a queue of dead letters and its new min.
	dueAt int64
	timer Position
	newMin
}

func (Receipt) kind() recordKind { return kindReceipt }

func (r Receipt) encode(w codec.Writer) codec.Writer {
	return w.Int(r.dueAt).Uint(uint64(r.timer)).Uint(uint64(r.topic)).Uint(uint64(r.queue)).Int(int64(r.offset))
}

func decodeReceipt(r *codec.Reader) Receipt {
	return Receipt{dueAt: r.Int(), timer: Position(r.Uint()), newMin: newMin{topic: topicID(r.Uint()), queue: uint16(r.Uint()), offset: Offset(r.Int())}}
}

func (s *Store) applyReceipt(r Receipt) {
	if r.timer != 0 {
		s.deleteTimer(timerID{r.dueAt, r.timer})
	} else if q, err := s.queueByID(r.topic, int(r.queue)); err == nil {
		s.raiseMin(q, r.offset)
	}
}

// Packer goes once through the timers and the dead letters. One goroutine may use it.
type Packer struct {
	store *Store
	// nextTimer is the key at which the next scan starts, and nil after the last.
	nextTimer []byte
	dead      []span
}

// Pack starts with the timers that are due from a time on, in Unix milliseconds.
func (s *Store) Pack(dueFrom int64) (*Packer, error) {
	p := &Packer{store: s, nextTimer: timerKey(dueFrom, 0)}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.topics {
		for i := 0; t.spec.DeadLetters && i < len(t.queues); i++ {
			p.dead = append(p.dead, span{queue: t.queues[i], Bounds: t.queues[i].bounds()})
		}
	}
	return p, s.save()
}

// Next returns about maxBytes of parcels, and none at the end.
func (p *Packer) Next(maxBytes int) (parcels []Parcel, err error) {
	if p.nextTimer != nil {
		if parcels, err = p.timers(maxBytes); err != nil || len(parcels) > 0 {
			return parcels, err
		}
	}
	for ; len(p.dead) > 0; p.dead = p.dead[1:] {
		// A receipt deletes all before its end, so a queue is left alone after a parcel that has none.
		sp := &p.dead[0]
		if now, err := p.store.Bounds(sp.queue.name()); err == nil && now.Min == sp.Min && sp.Min < sp.Next {
			return p.deadLetters(sp, maxBytes)
		}
	}
	return nil, nil
}

func (p *Packer) timers(maxBytes int) (parcels []Parcel, err error) {
	from := p.nextTimer
	p.nextTimer = nil
	err = kv.Scan(p.store.db, from, []byte{keyTimer + 1}, func(key, value []byte) error {
		timer := decodeTimerKey(key)
		receipt := Receipt{dueAt: timer.dueAt, timer: timer.position}
		if maxBytes <= 0 {
			p.nextTimer = timerKey(receipt.dueAt, receipt.timer)
			return kv.ErrStop
		}
		head, messages, err := decodeSend(value)
		head.fires = 0
		head.create, _ = p.store.Topic(string(head.topic))
		parcels = append(parcels, Parcel{Topic: string(head.topic), Contents: append(head.encode(nil), messages...), Receipt: receipt})
		maxBytes -= len(value)
		return err
	})
	return parcels, err
}

func (p *Packer) deadLetters(sp *span, maxBytes int) ([]Parcel, error) {
	name := sp.queue.name()
	var page Page
	if err := p.store.ReadDeadLetters(Query{From: name, Offset: sp.Min, MaxMessages: maxExamined, MaxBytes: maxBytes}, &page); err != nil {
		return nil, err
	}
	spec, _ := p.store.Topic(name.Topic)
	send := Send{Topic: []byte(name.Topic), Queue: name.Queue, Create: spec}
	for _, m := range page.Messages {
		send.Messages = append(send.Messages, m.Message)
	}
	sp.Min = page.Next
	receipt := Receipt{newMin: newMin{topic: sp.queue.topic.id, queue: sp.queue.index, offset: page.Next}}
	return []Parcel{{Topic: name.Topic, Contents: send.encode(nil), Receipt: receipt}}, nil
}

// OpenParcel checks a parcel from another group, and returns the send that stores it, a view of contents.
func OpenParcel(contents []byte) (*Send, error) {
	head, rest, err := decodeSend(contents)
	if err != nil || len(rest) == 0 {
		return nil, errors.New("the parcel is malformed")
	}
	send := &Send{Origin: FromGroup, Topic: head.topic, Queue: head.queue, Create: head.create, DueAt: head.dueAt}
	for len(rest) > 0 {
		var encoded []byte
		var m Message
		if encoded, rest = cutMessage(rest); !decodeMessage(encoded, &m) {
			return nil, errors.New("a message in the parcel does not match its checksum")
		}
		send.Messages = append(send.Messages, m)
	}
	return send, nil
}
