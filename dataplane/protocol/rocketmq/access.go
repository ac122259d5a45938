package rocketmq

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// discovery reports whether a code only gives addresses out, and so is open to anybody.
func discovery(code remoting.Code) bool {
	return code == wire.GetRouteInfoByTopic || code == wire.GetBrokerClusterInfo
}

// admit runs before every handler, and verifies the signature if there is one. The handler
// must still ask callerOf for the right that it needs.
func admit(p *peer, request *remoting.Command) error {
	c := &p.State
	if c.policy.Open() {
		return nil
	}
	claimed, _ := request.Fields.Get(wire.AccessKeyField)
	if len(claimed) == 0 {
		return nil
	}
	signed := request
	if last := len(request.Fields) - 1; string(request.Fields[last].Key) == waitedField {
		signed = &remoting.Command{Fields: request.Fields[:last], Body: request.Body}
	}
	key, secret, known := c.policy.Credentials(claimed)
	// An unknown key costs the same time as a known one.
	right := c.verifier.Verify(signed, secret) && known
	// A connection that has proved its key is not held up by others' wrong secrets, until it gives one itself.
	if !right || key != c.proved {
		if c.proved = ""; c.policy.Prove(key, right, p.RemoteAddr().Addr(), c.server.env.Clock.Now()) == nil {
			c.proved = key
		}
	}
	if c.proved != "" {
		request.Signer = key
	} else if !discovery(request.Code) { // for which clients would report "no route", and hide the cause
		return denial(access.ErrCredentials)
	}
	return nil
}

// caller is an access.Caller that knows RocketMQ's special topics, and whose refusals are result 16. It may be kept.
type caller struct {
	rights  access.Caller
	cluster string
}

func callerOf(p *peer, request *remoting.Command) caller {
	return caller{p.State.policy.Verified(request.Signer, p.RemoteAddr().Addr()), p.State.server.opts.Cluster}
}

func (c caller) Messaging() error                   { return denial(c.rights.Messaging()) }
func (c caller) Group(group string) error           { return denial(c.rights.Group(group)) }
func (c caller) Consume(topic, group string) error  { return cmp.Or(c.Read(topic), c.Group(group)) }
func (c caller) Administer() error                  { return denial(c.rights.Administer()) }
func (c caller) AdministerTopic(topic string) error { return denial(c.rights.AdministerTopic(topic)) }
func (c caller) AdministerGroup(group string) error { return denial(c.rights.AdministerGroup(group)) }

// Send lets a retry topic take only its own group's copies, and the trace and reply topics anybody's who uses messaging.
func (c caller) Send(topic []byte) error {
	if group, ok := bytes.CutPrefix(topic, []byte(wire.RetryPrefix)); ok {
		return c.Group(string(group))
	}
	if cluster, ok := bytes.CutSuffix(topic, []byte(wire.ReplyTopicSuffix)); ok && string(cluster) == c.cluster || string(topic) == wire.TraceTopic {
		return c.Messaging()
	}
	return denial(c.rights.SendBytes(topic))
}

// Read opens a retry topic to its group. Copy then decides for each message.
func (c caller) Read(topic string) error {
	if group, ok := strings.CutPrefix(topic, wire.RetryPrefix); ok {
		if at := strings.LastIndexByte(group, '@'); at >= 0 { // a QMQ group's failures on one subject
			return denial(c.rights.Consume(group[at+1:], store.GroupOf(group)))
		}
		return c.Group(group)
	}
	return denial(c.rights.Read(topic))
}

// errClosedOrigin names no topic, because the caller has not.
var errClosedOrigin = remoting.Errorf(wire.NoPermission,
	"a message comes from a topic that the caller may not consume: the server's owner can open it with the user's consume.topics, or access.anonymous.topics")

// Message checks the right to see a message that was found by its position, id or key.
func (c caller) Message(topic string, m *store.Message) error {
	if c.Read(topic) != nil {
		return errClosedOrigin
	}
	if isRetryTopic(topic) {
		return c.Copy(m)
	}
	return nil
}

// Copy checks the right to read or write a message in a retry topic. That is
// as open as the topic in its RETRY_TOPIC, under which consumers present it.
func (c caller) Copy(m *store.Message) error {
	origins := [][]byte{m.Properties.Get(wire.PropertyRetryTopic)}
	// Of repeated names, clients take the last.
	for name, value := range m.Properties.All() {
		if string(name) == wire.PropertyRetryTopic {
			origins = append(origins, value)
		}
	}
	if slices.ContainsFunc(origins, func(topic []byte) bool { return c.rights.Read(string(topic)) != nil }) {
		return errClosedOrigin
	}
	return nil
}

// allowSend checks a topic's name, and the right to send to it.
func allowSend(p *peer, request *remoting.Command, topic []byte) error {
	if err := checkName("topic", topic, wire.MaxTopicBytes); err != nil {
		return err
	}
	if reserved(topic) {
		return remoting.Errorf(wire.NoPermission, "topic %s is the broker's own and takes no sends", topic)
	}
	if p.State.policy.Open() {
		return nil
	}
	return callerOf(p, request).Send(topic)
}

func denial(err error) error {
	if err == nil {
		return nil
	}
	return &remoting.Error{Result: wire.NoPermission, Remark: err.Error()}
}
