package rocketmq

import (
	"bytes"
	"sync"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// maxBatchMessages is more than fit in 4 MiB with the properties that clients add.
const maxBatchMessages = 65_536

// sendFieldNames are a send's fields under their long or their one-letter names.
type sendFieldNames struct {
	group, topic, modelTopic, newQueues, queue, sysFlag, bornAt, flag, properties, failures, maxFailures, batch string
}

var (
	longNames = sendFieldNames{
		"producerGroup", "topic", "defaultTopic", "defaultTopicQueueNums", "queueId", "sysFlag", "bornTimestamp", "flag",
		"properties", "reconsumeTimes", "maxReconsumeTimes", "batch",
	}
	shortNames = sendFieldNames{"a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "l", "m"}
)

// sendBuffer is the memory in which a request becomes a store.Send, which the broker copies.
type sendBuffer struct {
	send   store.Send
	todo   directives
	packed []byte
}

var sendBuffers = sync.Pool{New: func() any { return new(sendBuffer) }}

// send runs on the event loop, so that a connection's messages keep their order.
func (s *Server) send(p *peer, request *remoting.Command) error {
	buf, _ := sendBuffers.Get().(*sendBuffer)
	defer sendBuffers.Put(buf)
	names := &shortNames
	if request.Code == wire.SendMessage {
		names = &longNames
	}
	err := buf.readSend(p, request, names)
	if err != nil {
		return err
	}
	todo := &buf.todo
	p.State.submitted = true
	if group, ok := bytes.CutPrefix(buf.send.Topic, []byte(wire.RetryPrefix)); ok {
		return s.sendRetry(p, request, names, string(group), buf.send.Messages, todo)
	}
	if todo.replyTo != nil {
		if err := s.expectReply(p, callerOf(p, request), string(todo.replyTo)); err != nil {
			return err
		}
	}
	if todo.delayed() {
		if buf.send.DueAt, err = todo.dueAt(s.env.Clock.Now()); err != nil {
			return err
		}
	}
	if todo.transaction {
		return s.prepare(p, request, &buf.send)
	}
	var confirmer broker.Confirmer = sendConfirmer{p}
	if buf.send.DueAt > 0 && buf.send.DueAt > s.env.Clock.Now().UnixMilli() {
		confirmer = &delayedConfirmer{sendConfirmer{p}, string(buf.send.Topic), buf.send.DueAt}
	}
	return sendConfirmer{p}.refusal(s.broker.Send(&buf.send, confirmer, packTicket(request.Ticket())))
}

// readSend fills buf. It builds everything in place, because copying these structs would cost more than reading them.
func (buf *sendBuffer) readSend(p *peer, request *remoting.Command, names *sendFieldNames) (err error) {
	fields := request.Fields.Reader()
	buf.send, buf.todo = store.Send{Messages: buf.send.Messages[:0]}, directives{}
	send := &buf.send
	send.Topic, send.Queue = fields.Bytes(names.topic), int(fields.Int32(names.queue))
	send.AnyQueue, send.Producer = send.Queue < 0, fields.Optional(names.group)
	if string(send.Topic) == wire.TraceTopic {
		send.Create.Queues = 1
	} else if string(fields.Optional(names.modelTopic)) == wire.AutoCreateTopic {
		send.Create.Queues = min(max(int(fields.Int32(names.newQueues)), 1), maxAutoQueues)
	}
	sysFlag := wire.SysFlag(fields.Int32(names.sysFlag))
	m := buf.addMessage()
	m.Body, m.BornHost = request.Body, p.RemoteAddr()
	m.Flag, m.Failures, m.BornAt = fields.Int32(names.flag), fields.Int32Or(names.failures, 0), fields.Int64(names.bornAt)
	batch := fields.BoolOr(names.batch, request.Code == wire.SendBatchMessage)
	if err := fields.Err(); err != nil {
		return err
	}
	if err := allowSend(p, request, send.Topic); err != nil {
		return err
	}
	if m.Compression, err = compressionOf(sysFlag); err != nil {
		return err
	}
	if buf.packed, err = importProperties(m, &buf.todo, fields.Optional(names.properties), buf.packed[:0]); err != nil || !batch {
		return err
	}
	if buf.todo.transaction {
		return remoting.Errorf(wire.MessageIllegal, "a batch cannot be transactional")
	}
	return buf.readBatch(*m)
}

func (buf *sendBuffer) addMessage() *store.Message {
	buf.send.Messages = append(buf.send.Messages, store.Message{})
	return &buf.send.Messages[len(buf.send.Messages)-1]
}

// readBatch replaces envelope with a message for each item in its body.
func (buf *sendBuffer) readBatch(envelope store.Message) error {
	if envelope.Compression != store.Uncompressed {
		return remoting.Errorf(wire.MessageIllegal, "a batch cannot be compressed as a whole")
	}
	buf.send.Messages = buf.send.Messages[:0]
	for rest := envelope.Body; len(rest) > 0; {
		if len(buf.send.Messages) == maxBatchMessages {
			return remoting.Errorf(wire.MessageIllegal, "a batch has at most %d messages", maxBatchMessages)
		}
		var item wire.BatchItem
		var todo directives
		var err error
		if rest, err = item.Decode(rest); err != nil {
			return remoting.Errorf(wire.MessageIllegal, "message %d of the batch: %v", len(buf.send.Messages)+1, err)
		}
		m := buf.addMessage()
		m.Body, m.Flag, m.BornAt, m.BornHost = item.Body, item.Flag, envelope.BornAt, envelope.BornHost
		if buf.packed, err = importProperties(m, &todo, item.Properties, buf.packed); err != nil {
			return err
		}
		if string(todo.delayLevel) == "0" {
			todo.delayLevel = nil
		}
		if todo.transaction || todo.delayed() {
			return remoting.Errorf(wire.MessageIllegal, "a message in a batch cannot be delayed or transactional")
		}
	}
	return nil
}
