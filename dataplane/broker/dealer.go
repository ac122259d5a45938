package broker

import (
	"container/list"
	"errors"
	"slices"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/millrace/millrace/dataplane/broker/store"
)

const (
	// maxRoundPulls bounds one turn of a dealer.
	maxRoundPulls = 256
	// maxOverdueRounds ends the search for a pull that may not wait, on a topic with little that it wants.
	maxOverdueRounds = 8
	// congestedPause is how soon a dealer looks again at a connection that was congested.
	congestedPause = 10 * time.Millisecond
)

// dealer hands one group's messages on one topic to its waiting consumers, longest waiting
// first. It works in rounds: choose for as many as it can, commit those leases together, and
// begin the next round while the answers go out. So a new message wakes one task, not every consumer.
type dealer struct {
	actors *actors
	actor  *actor

	// Guarded by actors.mu.
	arrived, expired []*leasing
	// busy is set from when it is enqueued until it has nothing to do, and stirred if it must look again.
	busy, stirred bool
	uncommitted   int
	alarm         clockwork.Timer

	// These belong to the actor's turns. lines has the waiting pulls for each filter, unsettled
	// those that are new or overdue, and round those whose records are being committed.
	lines             map[string]*list.List
	unsettled         []*leasing
	round             []*leasing
	turns, roundBytes int
}

// dealerOf needs mu.
func (a *actors) dealerOf(to *actor) *dealer {
	if to.dealer == nil {
		to.dealer = &dealer{actors: a, actor: to, lines: map[string]*list.List{}}
		addTo(a.dealers, to.key.Topic, to.dealer)
	}
	return to.dealer
}

// retire follows the actor's last answer, and needs mu.
func (d *dealer) retire() {
	removeFrom(d.actors.dealers, d.actor.key.Topic, d)
	if d.alarm != nil {
		d.alarm.Stop()
	}
}

// stir makes the dealer look again. It needs mu.
func (d *dealer) stir() {
	if d.stirred = true; !d.busy {
		d.busy = true
		d.actors.enqueue(d.actor, d)
	}
}

func (d *dealer) run(w *worker) {
	releasing := d.collect()
	switch {
	case w.refusing:
		d.dismissAll(ErrStopping)
	case releasing:
		d.dismissAll(nil)
	}
	var pause time.Duration
	var records []*store.Lease
	more := false
	if len(d.lines) > 0 {
		p := plan{dealer: d, Round: d.actors.store.NewRound(d.actor.key, d.actors.nowMillis(), d.actors.staleBefore(), d.roundBytes), page: &w.page}
		switch err := p.make(); {
		case err == nil:
			records, more, pause = p.records, p.more, p.pause()
		case errors.Is(err, store.ErrExpired):
			d.abandonRound()
			more = true
		default:
			d.abandonRound()
			d.dismissAll(d.actors.seat.Suspect(err))
		}
		if d.settle(); p.Spent() {
			w.read.bytes = int64(d.roundBytes)
		}
	}
	d.rest(len(records), more, pause)
	d.submit(records)
}

// collect takes in what has happened since the last turn, and reports whether pulls are being released.
func (d *dealer) collect() (releasing bool) {
	a := d.actors
	var refused []*leasing
	a.mu.Lock()
	for _, j := range d.round {
		switch {
		case j.grant != nil:
			d.leaveLine(j)
			a.enqueue(d.actor, j)
		case j.refusal != nil:
			refused = append(refused, j)
		}
	}
	arrived, expired := d.arrived, d.expired
	d.arrived, d.expired, d.round, d.stirred, releasing = nil, nil, d.round[:0], false, a.releasing > 0
	d.roundBytes = a.pullBytes(d.actor.key.Group, MaxPullBytes)
	a.mu.Unlock()

	for _, j := range refused {
		d.dismiss(j, j.refusal)
	}
	for _, j := range arrived {
		if d.lines[j.lane] == nil {
			d.lines[j.lane] = list.New()
		}
		j.spot, j.overdue = d.lines[j.lane].PushBack(j), j.Wait <= 0
	}
	for _, j := range expired {
		if j.overdue = true; j.dry && j.spot != nil {
			d.dismiss(j, nil)
		}
	}
	d.unsettled = append(d.unsettled, arrived...)
	return releasing
}

func (d *dealer) abandonRound() {
	for _, j := range d.round {
		j.committing = false
	}
	d.round = d.round[:0]
}

func (d *dealer) leaveLine(j *leasing) {
	line := d.lines[j.lane]
	if line.Remove(j.spot); line.Len() == 0 {
		delete(d.lines, j.lane)
	}
	j.spot = nil
}

// dismiss answers a pull that is in line, with no messages.
func (d *dealer) dismiss(j *leasing, err error) {
	d.leaveLine(j)
	j.answer(&store.Delivery{}, err)
}

func (d *dealer) dismissAll(err error) {
	for _, line := range d.lines {
		for line.Len() > 0 {
			d.dismiss(leasingAt(line.Front()), err)
		}
	}
	d.unsettled = nil
}

func leasingAt(spot *list.Element) *leasing {
	j, _ := spot.Value.(*leasing)
	return j
}

// settle answers the overdue pulls for which nothing was found, and leaves the others to wait.
func (d *dealer) settle() {
	d.unsettled = slices.DeleteFunc(d.unsettled, func(j *leasing) bool {
		if j.spot != nil && j.committing {
			return false
		}
		if j.spot != nil && j.overdue && (j.dry || j.rounds >= maxOverdueRounds) {
			d.dismiss(j, nil)
		}
		return j.spot == nil || j.dry
	})
}

// rest ends a turn. The next follows the commit of its records, or a stir, or a pause if that is not 0.
func (d *dealer) rest(records int, more bool, pause time.Duration) {
	a := d.actors
	a.mu.Lock()
	defer a.mu.Unlock()
	if d.alarm != nil {
		d.alarm.Stop()
	}
	switch d.uncommitted = records; {
	case records > 0:
	case more || d.stirred:
		a.enqueue(d.actor, d)
	default:
		if d.busy = false; pause > 0 && len(d.lines) > 0 {
			d.alarm = a.after(pause, d.stir)
		}
	}
}

func (d *dealer) submit(records []*store.Lease) {
	for i, record := range records {
		if err := d.actors.intake.add(record, waiter{d, uint64(i)}, maxPendingBytes); err != nil {
			d.Confirm(uint64(i), &store.Outcome{Refusal: err})
		}
	}
	if len(records) > 0 {
		d.actors.Flush()
	}
}

// Confirm takes the outcome of one record of the round.
func (d *dealer) Confirm(ticket uint64, outcome *store.Outcome) {
	d.actors.mu.Lock()
	defer d.actors.mu.Unlock()
	j := d.round[ticket]
	j.grant, j.refusal, j.committing = outcome.Grant, outcome.Refusal, false
	if d.uncommitted--; d.uncommitted == 0 {
		d.actors.enqueue(d.actor, d)
	}
}

func (*dealer) Flush() {}
