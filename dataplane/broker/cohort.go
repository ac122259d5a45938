package broker

import (
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
)

// givingWayPause is how soon a cohort looks again at a message that another is to consume.
const givingWayPause = 250 * time.Millisecond

// Attend follows Subscribe for a member of a cohort. It returns when that is durable, at once if nothing is new.
func (b *Broker) Attend(attends []store.Attend) error {
	var records []store.Record
	now := b.nowMillis()
	for _, a := range attends {
		if !b.store.Attended(a, now) {
			a.ForgetBefore = now - b.opts.Retention.Milliseconds()
			records = append(records, a)
		}
	}
	return b.write(records...)
}

// Ambiguous is store.Store.Ambiguous.
func (b *Broker) Ambiguous(group, topic string) bool { return b.store.Ambiguous(group, topic) }

// ResumeCohort is Resume for a member of a cohort, or of none if that is 0.
func (b *Broker) ResumeCohort(group string, queue store.QueueName, cohort store.CohortID) (store.Cursor, bool, error) {
	cursor, known, err := b.Resume(group, queue)
	if share := b.store.Share(group, queue, cohort); err == nil && share != nil && share.Cursor().Committed {
		return store.Cursor{Offset: max(share.Skip(share.Cursor().Offset), cursor.Offset), Committed: true}, true, nil
	}
	return cursor, known, err
}

// PullCohort is Pull for a member of a cohort, or of none if that is 0. It gets no message that another cohort
// of its group has consumed, nor one that is for any of those that first lists. first must not block.
func (b *Broker) PullCohort(p Pull, cohort store.CohortID, first func() []store.CohortID) error {
	if cohort == 0 {
		return b.Pull(p)
	}
	if share := b.store.Share(p.Group, p.From, cohort); share != nil {
		p.Offset = share.Skip(p.Offset)
	}
	p.cohort = cohort
	// Another cohort may come while the pull waits.
	p.Receiver = &sifter{Receiver: p.Receiver, broker: b, group: p.Group, from: p.From, wait: p.Wait, cohort: cohort, first: first}
	return b.Pull(p)
}

type sifter struct {
	Receiver
	broker *Broker
	group  string
	from   store.QueueName
	wait   time.Duration
	cohort store.CohortID
	first  func() []store.CohortID
}

func (s *sifter) Receive(page *store.Page, err error) {
	share := s.broker.store.Share(s.group, s.from, s.cohort)
	if err == nil && share != nil && share.Sift(page, s.first()) && len(page.Messages) == 0 && s.wait > 0 {
		// A consumer pulls again as soon as it is answered.
		empty := &store.Page{Next: page.Next, Bounds: page.Bounds}
		s.broker.env.Clock.AfterFunc(min(s.wait, givingWayPause), func() { s.Receiver.Receive(empty, nil) })
		return
	}
	s.Receiver.Receive(page, err)
}
