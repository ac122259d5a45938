package rocketmq

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/names"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/web/api"
)

// readLetterTopics returns where a group's dead letters are and where they go back to, and checks the right to them.
func readLetterTopics(who caller, fields *remoting.FieldReader) (dead, retry string, err error) {
	group, subject := fields.String("consumerGroup"), fields.StringOr("subject", "")
	if err := cmp.Or(who.Messaging(), fields.Err()); err != nil {
		return "", "", err
	}
	switch {
	case subject == "":
		err = cmp.Or(who.Consume(wire.DeadLetterPrefix+group, group), checkGroup(group))
	case strings.Contains(subject, "@"):
		err = remoting.Errorf(wire.InvalidParameter, "subject %.130q cannot have an @", subject)
	default: // All that a QMQ group has failed on comes from the one subject.
		err, group = who.Consume(subject, group), names.Pair(group, subject)
	}
	return wire.DeadLetterPrefix + group, wire.RetryPrefix + group, err
}

func (s *Server) listDeadLetters(p *peer, request *remoting.Command) error {
	fields := request.Fields.Reader()
	from, count := store.Offset(fields.Int64("offset")), int(fields.Int32("maxMsgNums"))
	dead, _, err := readLetterTopics(callerOf(p, request), &fields)
	if err != nil {
		return err
	}
	queue := store.QueueName{Topic: dead}
	var letters []store.Stored
	bounds, err := s.broker.CurrentBounds(queue)
	if err == nil {
		letters, err = s.broker.DeadLetters(dead, from, count)
	}
	if err != nil && !errors.Is(err, store.ErrNoTopic) { // which the first dead letter makes
		return refusal(err)
	}
	var x exporter
	records, err := x.export(letters, queue, p.State.storeHost, s.opts.Cluster)
	if err != nil {
		return err
	}
	p.Reply(request.Ticket(), records, remoting.String("topic", dead), remoting.Int("maxOffset", bounds.Next))
	return nil
}

// resendDeadLetters passes over those that have gone already, so that a request may be repeated.
func (s *Server) resendDeadLetters(p *peer, request *remoting.Command) error {
	fields := request.Fields.Reader()
	dead, retry, err := readLetterTopics(callerOf(p, request), &fields)
	if err != nil {
		return err
	}
	named, err := wire.DecodeOffsets(request.Body)
	switch {
	case err != nil:
		return remoting.Errorf(wire.InvalidParameter, "%v", err)
	case len(named) > wire.MaxResent:
		return remoting.Errorf(wire.InvalidParameter, "a request may name %d dead letters at most", wire.MaxResent)
	}
	offsets := make([]store.Offset, len(named))
	for i, offset := range named {
		offsets[i] = store.Offset(offset)
	}
	moved, err := s.broker.SendAgain(dead, retry, offsets)
	if moved > 0 {
		group := store.GroupOf(strings.TrimPrefix(dead, wire.DeadLetterPrefix))
		s.record(callerOf(p, request), api.Change{Action: "resend dead letters", Group: group, Detail: fmt.Sprintf("%d in all", moved)})
	}
	if err != nil && !errors.Is(err, store.ErrNoDeadLetter) {
		return refusal(err)
	}
	p.Reply(request.Ticket(), nil, remoting.Int("moved", moved))
	return nil
}
