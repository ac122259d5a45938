package rocketmq

import (
	"cmp"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// maxExpressionBytes holds hundreds of tags.
const maxExpressionBytes = 16 << 10

// rememberedSelector is for a consumer whose own subscription is not known yet. The
// group's may be another member's, so it is not used to skip tags: clients check those
// themselves. Only a condition, which they cannot check, matters.
func (s *Server) rememberedSelector(group, topic, language string) (store.Selector, error) {
	switch remembered, _ := s.broker.Selector(group, topic); {
	case s.broker.Ambiguous(group, topic):
		return store.Selector{}, errNoHeartbeat
	case remembered.Language == wire.ExpressionSQL:
		return remembered, nil
	case language == wire.ExpressionSQL:
		return store.Selector{}, errNoHeartbeat
	}
	return store.Selector{Language: language}, nil
}

var errNoHeartbeat = remoting.Errorf(wire.SubscriptionNotExist, "the consumer's subscription is not known until its next heartbeat")

func parseSelector(selector store.Selector) (store.Filter, error) {
	if err := checkExpression(selector.Expression); err != nil {
		return store.Filter{}, err
	}
	filter, err := selector.Filter()
	if err != nil {
		return filter, remoting.Errorf(wire.SubscriptionParseFailed, "%v", err)
	}
	return filter, nil
}

func checkExpression(expression string) error {
	if len(expression) > maxExpressionBytes {
		return remoting.Errorf(wire.SubscriptionParseFailed, "the filter has %d bytes, and the limit is %d", len(expression), maxExpressionBytes)
	}
	return nil
}

// checkSubscription lets a Java consumer fail at its start if its filter is wrong.
func (s *Server) checkSubscription(p *peer, request *remoting.Command) error {
	who := callerOf(p, request)
	if err := who.Messaging(); err != nil {
		return err
	}
	sub, err := wire.DecodeClientConfig(request.Body)
	if err != nil {
		return remoting.Errorf(wire.InvalidParameter, "%v", err)
	}
	_, err = parseSelector(store.Selector{Language: sub.ExpressionType, Expression: sub.Expression})
	if err := cmp.Or(who.Read(sub.Topic), err); err != nil {
		return err
	}
	p.Reply(request.Ticket(), nil)
	return nil
}
