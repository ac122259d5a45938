package rocketmq

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"slices"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/protocol/bridge"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// viewMessage answers with the message whose offset id holds the locator.
func (s *Server) viewMessage(p *peer, request *remoting.Command) error {
	fields, who := request.Fields.Reader(), callerOf(p, request)
	position := store.Position(fields.Int64("offset"))
	if err := cmp.Or(who.Messaging(), fields.Err()); err != nil {
		return err
	}
	queue, m, err := s.broker.Lookup(position)
	if err != nil {
		return refusal(err)
	}
	if err := who.Message(queue.Topic, &m.Message); err != nil {
		return err
	}
	return s.replyFound(p, request, []store.Found{{Queue: queue, Stored: m}})
}

// queryMessage answers with the newest messages that have an id or a key.
func (s *Server) queryMessage(p *peer, request *remoting.Command) error {
	fields, who := request.Fields.Reader(), callerOf(p, request)
	search := store.Search{
		Topic: fields.String("topic"), Key: fields.String("key"), OnlyID: fields.BoolOr("_UNIQUE_KEY_QUERY", false),
		From: fields.Int64("beginTimestamp"), To: fields.Int64("endTimestamp"),
		MaxMessages: int(fields.Int32("maxNum")), MaxBytes: broker.MaxFoundBytes,
	}
	if err := cmp.Or(who.Read(search.Topic), fields.Err()); err != nil {
		return err
	}
	found, err := s.broker.Search(search)
	if err == nil && len(found) == 0 {
		found, err = s.findUnnamed(search)
	}
	if err != nil {
		return refusal(err)
	}
	if found = slices.DeleteFunc(found, func(m store.Found) bool { return who.Message(m.Queue.Topic, &m.Message) != nil }); len(found) == 0 {
		return remoting.Errorf(wire.QueryNotFound, "no stored message has that key within those times")
	}
	// The index is never behind.
	return s.replyFound(p, request, found, remoting.Int("indexLastUpdateTimestamp", s.env.Clock.Now().UnixMilli()), remoting.Int("indexLastUpdatePhyoffset", 0))
}

// findUnnamed finds a message that came without an id, by the one that bridge.AppendID gives it. The
// times do not count, since clients work them out from the id as if they had made it.
func (s *Server) findUnnamed(search store.Search) ([]store.Found, error) {
	raw, _ := hex.DecodeString(search.Key)
	if len(raw) != 16 {
		return nil, nil
	}
	queue, m, err := s.broker.Lookup(store.Position(binary.BigEndian.Uint64(raw[8:])))
	if errors.Is(err, store.ErrNoMessage) || err == nil && (queue.Topic != search.Topic || string(bridge.AppendID(nil, &m)) != search.Key) {
		return nil, nil
	}
	return []store.Found{{Queue: queue, Stored: m}}, err
}

func (s *Server) replyFound(p *peer, request *remoting.Command, found []store.Found, fields ...remoting.Field) error {
	var x exporter
	for _, m := range found {
		if _, err := x.export([]store.Stored{m.Stored}, m.Queue, p.State.storeHost, s.opts.Cluster); err != nil {
			return err
		}
	}
	p.Reply(request.Ticket(), x.records, fields...)
	return nil
}

// earliestTime answers with when a queue's oldest message was stored, or -1 if it has none.
func (s *Server) earliestTime(p *peer, request *remoting.Command) error {
	fields := request.Fields.Reader()
	queue := readQueue(&fields)
	if err := cmp.Or(callerOf(p, request).Read(queue.Topic), fields.Err()); err != nil {
		return err
	}
	millis, err := s.broker.EarliestStoredAt(queue)
	if err != nil {
		return refusal(err)
	}
	p.Reply(request.Ticket(), nil, remoting.Int("timestamp", cmp.Or(millis, -1)))
	return nil
}
