package rocketmq

import (
	"cmp"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

const (
	// pushTimeout is how long a requester has to confirm that it got a reply.
	pushTimeout = 10 * time.Second
	// maxPushingBytes bounds the replies that wait for that.
	maxPushingBytes = 64 << 20
)

// expectReply notes where the reply to a request must go.
func (s *Server) expectReply(p *peer, clientID []byte) error {
	err := checkClientID(string(clientID))
	if err == nil {
		s.producers.identify(p, string(clientID))
	}
	return err
}

// reply passes a responder's message to the client that waits for it. It is not stored: nobody
// could use it after that client has gone.
func (s *Server) reply(p *peer, request *remoting.Command) error {
	names := &shortNames
	if request.Code == wire.SendReplyMessage {
		names = &longNames
	}
	fields := request.Fields.Reader()
	topic, properties := fields.String(names.topic), wire.Properties(fields.Optional(names.properties))
	push := &remoting.Command{Code: wire.PushReplyMessage, Fields: remoting.Fields{
		remoting.String("producerGroup", fields.String(names.group)), remoting.String("topic", topic),
		remoting.String("defaultTopic", wire.AutoCreateTopic), remoting.Int("defaultTopicQueueNums", 1), remoting.Int("queueId", 0),
		remoting.Int("sysFlag", fields.Int32(names.sysFlag)), remoting.Int("flag", fields.Int32(names.flag)), remoting.Int("reconsumeTimes", 0),
		remoting.Int("bornTimestamp", fields.Int64(names.bornAt)), remoting.String("bornHost", p.RemoteAddr().String()),
		remoting.Int("storeTimestamp", s.env.Clock.Now().UnixMilli()), remoting.String("storeHost", p.State.storeHost.String()),
		remoting.String("properties", string(properties)),
	}}
	if err := cmp.Or(callerOf(p, request).Send([]byte(topic)), fields.Err(), checkName("topic", topic, wire.MaxTopicBytes)); err != nil {
		return err
	}
	if len(request.Body) > wire.MaxBodyBytes || len(properties) > maxPropertiesBytes {
		return remoting.Errorf(wire.MessageIllegal, "a reply has at most %d bytes of body and %d of properties", wire.MaxBodyBytes, maxPropertiesBytes)
	}
	clientID := string(properties.Get(wire.PropertyReplyTo))
	requester := s.producers.client(clientID)
	if requester == nil {
		return remoting.Errorf(remoting.SystemError, "the reply is for client %.200q, which is not connected to broker %s", clientID, s.opts.BrokerName)
	}
	size, ticket := int64(len(request.Body)+len(properties)), request.Ticket()
	done := func(answer *remoting.Command, err error) {
		if s.pushingBytes.Add(-size); err == nil {
			err = answer.Err()
		}
		if err != nil {
			p.Fail(ticket, remoting.Errorf(remoting.SystemError, "client %.200q has not taken the reply: %v", clientID, err))
			return
		}
		p.Reply(ticket, nil, remoting.String("msgId", string(wire.AppendOffsetID(nil, p.State.storeHost, 0))), remoting.Int("queueId", 0), remoting.Int("queueOffset", 0))
	}
	push.Body = slices.Clone(request.Body)
	if s.pushingBytes.Add(size) > maxPushingBytes || requester.Congested() {
		done(nil, remoting.ErrTooManyCalls)
	} else if err := requester.CallAsync(push, pushTimeout, done); err != nil {
		done(nil, err)
	}
	return nil
}
