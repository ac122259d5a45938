package rocketmq

import (
	"cmp"
	"errors"
	"strings"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/transport"
)

// reasonUnavailable closes a connection whose question has no safe error for an answer.
const reasonUnavailable transport.Reason = "unavailable" //nolint:errname // A Reason is a label first, and an error by the way.

func (s *Server) commitOffset(p *peer, request *remoting.Command) error {
	fields := request.Fields.Reader()
	commit := store.Commit{Group: fields.String("consumerGroup"), Queue: readQueue(&fields), Offset: store.Offset(fields.Int64("commitOffset"))}
	if err := cmp.Or(fields.Err(), checkGroup(commit.Group), callerOf(p, request).Consume(commit.Queue.Topic, commit.Group)); err != nil {
		return err
	}
	if commit.Offset < 0 {
		return remoting.Errorf(wire.InvalidParameter, "commitOffset %d is negative", commit.Offset)
	}
	if _, err := s.broker.Bounds(commit.Queue); err != nil {
		return refusal(err)
	}
	if browsing(commit.Group) {
		p.Reply(request.Ticket(), nil)
		return nil
	}
	p.State.submitted, commit.Cohort = true, s.groups.cohortOf(p, commit.Group)
	return refusal(s.broker.Commit(commit, plainConfirmer{p}, packTicket(request.Ticket())))
}

func (s *Server) resumeOffset(p *peer, request *remoting.Command) error {
	fields := request.Fields.Reader()
	group, queue := fields.String("consumerGroup"), readQueue(&fields)
	onlyCommitted := !fields.BoolOr("setZeroIfNotFound", true)
	if err := cmp.Or(fields.Err(), checkGroup(group), callerOf(p, request).Consume(queue.Topic, group)); err != nil {
		return err
	}
	cursor, known, err := s.broker.ResumeCohort(group, queue, s.groups.cohortOf(p, group))
	if deposed(err) {
		return refusal(err)
	}
	if err != nil && !errors.Is(err, store.ErrNoTopic) && !errors.Is(err, store.ErrNoQueue) {
		// Java 4.9 takes any error for "no offset", and then skips to the end.
		return reasonUnavailable
	}
	if !known || onlyCommitted && !cursor.Committed {
		return remoting.Errorf(wire.QueryNotFound, "the group has no offset in this queue")
	}
	p.Reply(request.Ticket(), nil, remoting.Int("offset", cursor.Offset))
	return nil
}

func (s *Server) queueOffset(p *peer, request *remoting.Command) error {
	fields := request.Fields.Reader()
	queue := readQueue(&fields)
	var millis int64
	if request.Code == wire.SearchOffsetByTimestamp {
		millis = fields.Int64("timestamp")
	}
	if err := cmp.Or(fields.Err(), callerOf(p, request).Read(queue.Topic)); err != nil {
		return err
	}
	var offset store.Offset
	var err error
	if request.Code == wire.SearchOffsetByTimestamp {
		offset, err = s.offsetAt(queue, millis, strings.EqualFold(fields.StringOr("boundaryType", ""), "upper"))
	} else {
		var bounds store.Bounds
		bounds, err = s.broker.CurrentBounds(queue)
		if offset = bounds.Next; request.Code == wire.GetMinOffset {
			offset = bounds.Min
		}
	}
	if err != nil {
		return refusal(err)
	}
	p.Reply(request.Ticket(), nil, remoting.Int("offset", offset))
	return nil
}

// offsetAt returns the first offset stored at or after a time, or with upper the last at or before it.
func (s *Server) offsetAt(queue store.QueueName, millis int64, upper bool) (store.Offset, error) {
	if !upper {
		return s.broker.OffsetAt(queue, millis)
	}
	after, err := s.broker.OffsetAt(queue, max(millis, millis+1))
	if err != nil {
		return 0, err
	}
	bounds, err := s.broker.Bounds(queue) // OffsetAt has just confirmed the lead
	return max(after-1, bounds.Min), err
}
