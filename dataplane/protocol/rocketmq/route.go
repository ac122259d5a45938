package rocketmq

import (
	"net"
	"strconv"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// maxAutoQueues is the most queues that a producer's first send can give a topic.
const maxAutoQueues = 8

func (s *Server) route(p *peer, request *remoting.Command) error {
	fields := request.Fields.Reader()
	topic := fields.String("topic")
	if err := fields.Err(); err != nil {
		return err
	}
	spec, exists := s.broker.Topic(topic)
	perm := wire.PermRead | wire.PermWrite
	switch {
	case exists:
	case topic == wire.AutoCreateTopic:
		spec.Queues, perm = maxAutoQueues, perm|wire.PermInherit
	case isRetryTopic(topic):
		// Consumers ask just before the heartbeat that makes it, and then not for 30 s.
		spec.Queues = 1
	default:
		return remoting.Errorf(wire.TopicNotExist, "topic %.130q does not exist: the first send to it makes it", topic)
	}
	origin := p.State.visit.Origin
	address := net.JoinHostPort(origin.Host, strconv.Itoa(int(origin.Port)))
	route := wire.Route{
		Brokers: []wire.BrokerData{{Name: s.opts.BrokerName, Cluster: s.opts.Cluster, Addrs: map[int64]string{wire.MasterID: address}}},
		Queues:  []wire.QueueData{{BrokerName: s.opts.BrokerName, Perm: perm, ReadQueues: int32(spec.Queues), WriteQueues: int32(spec.Queues)}},
	}
	p.Reply(request.Ticket(), route.Encode(wire.WantsStandardJSON(request)))
	return nil
}
