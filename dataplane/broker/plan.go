package broker

import (
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
)

// plan is one round of a dealer in the making.
type plan struct {
	dealer *dealer
	*store.Round
	page    *store.Page
	records []*store.Lease
	// forbidden is set while the group is paused, or the topic closed.
	forbidden error
	// more is set if it stopped short, and congested if it passed a pull over.
	more, congested bool
}

func (p *plan) make() error {
	d := p.dealer
	d.turns++
	p.forbidden = d.actors.store.MayConsume(d.actor.key.Group, d.actor.key.Topic)
	// The filters take turns to be first.
	lanes := slices.Sorted(maps.Keys(d.lines))
	for i := range lanes {
		for spot := d.lines[lanes[(i+d.turns)%len(lanes)]].Front(); spot != nil && !p.full(); {
			j := leasingAt(spot)
			spot = spot.Next()
			if dry, err := p.consider(j); err != nil {
				return err
			} else if dry {
				break
			}
		}
	}
	// One that is further back may still be owed a resend, or be the first sign of its consumer.
	for _, j := range d.unsettled {
		if j.spot != nil && j.turn != d.turns && !p.full() {
			if _, err := p.consider(j); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *plan) full() bool {
	full := len(p.records) == maxRoundPulls || p.Spent()
	p.more = p.more || full
	return full
}

// consider reports whether there is nothing for j, nor so for those behind it.
func (p *plan) consider(j *leasing) (dry bool, err error) {
	d := p.dealer
	j.turn = d.turns
	switch {
	case j.Receiver.Gone():
		d.dismiss(j, nil)
		return false, nil
	case p.forbidden != nil:
		return p.withhold(j), nil
	case j.Receiver.Congested():
		p.congested = true
		j.rounds++
		return false, nil
	}
	choice, err := p.Choose(&j.Want, p.page)
	if err != nil {
		return false, err
	}
	j.dry, j.rounds = j.dry || choice.Dry || j.OnlySubscribe, j.rounds+1
	if choice.Record != nil {
		p.add(j, choice.Record)
	}
	p.more = p.more || !choice.Dry
	return choice.Dry, nil
}

// withhold is consider while consuming is forbidden. The group's messages are still kept for it.
func (p *plan) withhold(j *leasing) (dry bool) {
	switch record := p.Sight(j.Want); {
	case record != nil:
		p.add(j, record)
	case j.Consumer == "":
		p.dealer.dismiss(j, p.forbidden)
	default:
		j.dry = true // after an error it would ask again at once
		return true
	}
	return false
}

func (p *plan) add(j *leasing, record *store.Lease) {
	j.committing = true
	p.dealer.round, p.records = append(p.dealer.round, j), append(p.records, record)
}

// pause returns how long the dealer may sleep, or 0 for until it is stirred.
func (p *plan) pause() time.Duration {
	if p.more || len(p.records) > 0 {
		return 0 // it does not sleep
	}
	if p.congested {
		return congestedPause
	}
	if at, ok := p.NextFree(); ok {
		return time.Duration(max(at-p.dealer.actors.nowMillis(), 1)) * time.Millisecond
	}
	return 0
}
