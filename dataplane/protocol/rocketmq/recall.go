package rocketmq

import (
	"cmp"
	"errors"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// delayedConfirmer answers the send of a delayed message, with the handle that recalls it.
type delayedConfirmer struct {
	sendConfirmer
	topic string
	dueAt int64
}

func (c *delayedConfirmer) Confirm(ticket uint64, outcome *store.Outcome) {
	handle := wire.RecallHandle{Topic: c.topic, BrokerName: c.State.server.opts.BrokerName, DueMillis: c.dueAt, ID: string(outcome.FirstID), Locator: int64(outcome.Position)}
	c.confirm(ticket, outcome, handle.Encode())
}

func (s *Server) recall(p *peer, request *remoting.Command) error {
	fields := request.Fields.Reader()
	topic, text := fields.String("topic"), fields.Bytes("recallHandle")
	if err := cmp.Or(callerOf(p, request).Send([]byte(topic)), fields.Err(), checkName("topic", topic, wire.MaxTopicBytes)); err != nil {
		return err
	}
	handle, err := wire.DecodeRecallHandle(text)
	switch {
	case err != nil:
		return remoting.Errorf(wire.IllegalOperation, "%v", err)
	case handle.Topic != topic || handle.BrokerName != s.opts.BrokerName || len(handle.ID) > maxPropertiesBytes || isRetryTopic(topic):
		return remoting.Errorf(wire.IllegalOperation, "the recall handle is not for topic %s on broker %s", topic, s.opts.BrokerName)
	}
	err = s.broker.Recall(store.Recall{DueAt: handle.DueMillis, Position: store.Position(handle.Locator), Topic: topic, ID: handle.ID})
	if errors.Is(err, store.ErrNotRecalled) {
		return remoting.Errorf(wire.IllegalOperation, "%v", err)
	}
	if err == nil {
		p.Reply(request.Ticket(), nil, remoting.String("msgId", handle.ID))
	}
	return refusal(err)
}
