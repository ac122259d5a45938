package rocketmq

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/cluster"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/transport"
)

const (
	// pushTimeout is how long a requester has to confirm that it got a reply.
	pushTimeout = 10 * time.Second
	// maxPushingBytes bounds the replies that wait for that.
	maxPushingBytes = 64 << 20
	// pushOverheadBytes is what an empty reply counts for.
	pushOverheadBytes = 4 << 10
)

// expectReply notes where the reply to a request must go.
func (s *Server) expectReply(p *peer, who caller, clientID string) error {
	if err := checkClientID(clientID); err != nil {
		return err
	}
	return s.producers.identify(p, who, clientID)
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
	ticket := request.Ticket()
	push.Body = slices.Clone(request.Body)
	s.passReply(clientID, push, func(err error) {
		if err != nil {
			p.Fail(ticket, remoting.Errorf(remoting.SystemError, "client %.200q has not taken the reply: %v", clientID, err))
			return
		}
		p.Reply(ticket, nil, remoting.String("msgId", string(wire.AppendOffsetID(nil, p.State.storeHost, 0))), remoting.Int("queueId", 0), remoting.Int("queueOffset", 0))
	})
	return nil
}

// passReply calls done once. A responder picks any broker group for its reply, and the requester may know only another.
func (s *Server) passReply(clientID string, push *remoting.Command, done func(error)) {
	properties, _ := push.Fields.Get("properties")
	size := int64(len(push.Body) + len(properties) + pushOverheadBytes)
	end := func(err error) {
		s.pushingBytes.Add(-size)
		done(err)
	}
	switch requester := s.producers.client(clientID); {
	case s.pushingBytes.Add(size) > maxPushingBytes:
		end(remoting.ErrTooManyCalls)
	case requester != nil:
		pushReply(requester, push, end)
	default:
		reply := cluster.Reply{Client: clientID, Payload: remoting.AppendRequest(nil, push, push.Ticket())[transport.PrefixBytes:]}
		go func() { end(s.opts.Groups.PassReply(reply)) }()
	}
}

func pushReply(requester *peer, push *remoting.Command, done func(error)) {
	if requester.Congested() {
		done(remoting.ErrTooManyCalls)
		return
	}
	err := requester.CallAsync(push, pushTimeout, func(answer *remoting.Command, err error) {
		if err == nil {
			err = answer.Err()
		}
		done(err)
	})
	if err != nil {
		done(err)
	}
}

// takeReply is for a reply that another broker group has passed on.
func (ps *producers) takeReply(ctx context.Context, reply cluster.Reply) error {
	requester, push := ps.client(reply.Client), new(remoting.Command)
	if requester == nil {
		return cluster.ErrNoRequester
	}
	if err := push.Decode(reply.Payload); err != nil {
		return err
	}
	done := make(chan error, 1)
	pushReply(requester, push, func(err error) { done <- err })
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
