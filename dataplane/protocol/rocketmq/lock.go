package rocketmq

import (
	"cmp"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// maxLockQueues is for one request.
const maxLockQueues = 65_536

// lock has one worker, since a release that overtook the lock after it would leave a client trusting a lock that is free.
func (s *Server) lock(p *peer, request *remoting.Command) error {
	who := callerOf(p, request)
	if err := who.Messaging(); err != nil {
		return err
	}
	body, err := wire.DecodeLockRequest(request.Body)
	if err != nil {
		return remoting.Errorf(wire.InvalidParameter, "%v", err)
	}
	if len(body.Queues) > maxLockQueues {
		return remoting.Errorf(wire.InvalidParameter, "a request locks at most %d queues", maxLockQueues)
	}
	if err := cmp.Or(checkGroup(body.Group), checkClientID(body.ClientID), who.Group(body.Group)); err != nil {
		return err
	}
	lock := store.Lock{
		Member: store.Member{Group: body.Group, Client: body.ClientID},
		Cohort: s.groups.cohortOf(p, body.Group), Release: request.Code == wire.UnlockBatchMQ,
	}
	asked := map[store.QueueName]wire.MessageQueue{}
	for _, q := range body.Queues {
		if err := cmp.Or(checkName("topic", q.Topic, wire.MaxTopicBytes), who.Read(q.Topic)); err != nil {
			return err
		}
		name := store.QueueName{Topic: q.Topic, Queue: int(q.QueueID)}
		lock.Queues, asked[name] = append(lock.Queues, name), q
	}
	ticket := request.Ticket()
	return refusal(s.broker.Lock(lock, func(held []store.QueueName, err error) {
		if err != nil {
			p.Fail(ticket, refusal(err))
			return
		}
		locked := make([]wire.MessageQueue, len(held))
		for i, name := range held {
			locked[i] = asked[name]
		}
		p.Reply(ticket, wire.EncodeLocked(locked))
	}))
}
