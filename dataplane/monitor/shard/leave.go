package shard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/web/api"
)

const (
	// leaveEvery is the time between tries, in real time, since they wait on other processes.
	leaveEvery = 500 * time.Millisecond
	// parcelTimeout bounds one step of a hand-over.
	parcelTimeout = 5 * time.Minute
)

// offer is what a shard says to one that is leaving.
type offer struct {
	monitor.Receipt
	// Leaving is set if it can be no heir, and Busy until it has handed over itself.
	Leaving, Busy bool
	FreeBytes     int64
}

const (
	callOffer   = Call[monitor.Share, offer]("offer")
	callInherit = Call[monitor.Parcel, monitor.Receipt]("inherit")
)

// SetLeaving names the shards that are to hand their data to the others.
func (s *Set) SetLeaving(names []string) { s.leaving.Store(&names) }

func (s *Set) toldToLeave() bool { return slices.Contains(*s.leaving.Load(), s.Name()) }

// TakesTrees reports whether clients should be sent here.
func (s *Set) TakesTrees() bool {
	return !s.withdrawn.Load() && s.opts.Monitor.Departure() == monitor.Staying
}

// Status describes this shard's view of the set.
func (s *Set) Status() api.Shard {
	status := api.Shard{Others: slices.Sorted(maps.Keys(*s.others.Load())), Leaving: s.toldToLeave()}
	switch {
	case s.opts.Monitor.Departure() == monitor.HandedOver:
		status.HandedOver = true
	case status.Leaving || !s.TakesTrees():
		status.HandOver = *s.progress.Load()
	}
	return status
}

func (s *Set) offer(ctx context.Context, share monitor.Share) (o offer, err error) {
	m := s.opts.Monitor
	o.Receipt, err = m.Settle(ctx, share)
	o.Leaving = s.toldToLeave() || !s.TakesTrees()
	o.Busy, o.FreeBytes = o.Leaving && m.Departure() != monitor.HandedOver, m.Status().Disk.FreeBytes
	return o, err
}

// Run hands this shard's data over once it is told to leave. What has begun is finished even if that
// is called off, because an heir may hold the share already. It must return before the monitor closes.
func (s *Set) Run(ctx context.Context) {
	ticker := time.NewTicker(leaveEvery)
	defer ticker.Stop()
	for m := s.opts.Monitor; m.Departure() != monitor.HandedOver; {
		if s.toldToLeave() || !s.TakesTrees() {
			if err := s.leave(ctx); err != nil && ctx.Err() == nil {
				s.note(err.Error())
			}
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func (s *Set) note(progress string) {
	if *s.progress.Swap(&progress) != progress {
		s.log.Info("Leaving the set", "state", progress)
	}
}

func (s *Set) leave(ctx context.Context) error {
	m := s.opts.Monitor
	// A shard that is silent may be one that holds the share.
	offers, _ := callOffer.Ask(ctx, s, m.Share(), nil, nil)
	heir, err := s.chooseHeir(offers)
	if err != nil {
		return err
	}
	if !heir.Reply.Held {
		s.note("handing its reports and traces to " + heir.Shard)
		if err := s.stop(ctx); err != nil {
			return err
		}
		address := (*s.others.Load())[heir.Shard]
		err := m.Bequeath(ctx, func(ctx context.Context, p monitor.Parcel) (monitor.Receipt, error) {
			ctx, cancel := context.WithTimeout(ctx, parcelTimeout)
			defer cancel()
			return callInherit.do(ctx, s, heir.Shard, address, p)
		})
		if err != nil {
			return fmt.Errorf("handing over to %s: %w", heir.Shard, err)
		}
	}
	s.note("handed over to " + heir.Shard)
	return m.Depart(monitor.HandedOver)
}

func (s *Set) stop(ctx context.Context) error {
	m := s.opts.Monitor
	if m.Departure() != monitor.Staying {
		return nil
	}
	s.withdrawn.Store(true)
	if s.opts.Withdraw != nil {
		s.opts.Withdraw(ctx)
	}
	return m.Depart(monitor.Stopped)
}

// chooseHeir prefers the shard that has most of the share, and then the one with most room.
func (s *Set) chooseHeir(offers []Answer[offer]) (heir Answer[offer], _ error) {
	if i := slices.IndexFunc(offers, func(a Answer[offer]) bool { return a.Err == nil && a.Reply.Held }); i >= 0 {
		return offers[i], nil
	}
	begun := !s.TakesTrees()
	for _, a := range offers {
		switch {
		case a.Err != nil:
			return heir, fmt.Errorf("waiting for %s, which does not answer: %w", a.Shard, a.Err)
		case !begun && a.Reply.Busy && a.Shard > s.Name(): // or both would count on the same room
			return heir, fmt.Errorf("waiting for %s to hand over first", a.Shard)
		}
	}
	offers = slices.DeleteFunc(offers, func(a Answer[offer]) bool { return a.Reply.Leaving })
	if len(offers) == 0 {
		return heir, errors.New("waiting for a shard that stays")
	}
	heir = slices.MaxFunc(offers, func(a, b Answer[offer]) int {
		return cmp.Or(cmp.Compare(a.Reply.LogEnd, b.Reply.LogEnd), cmp.Compare(a.Reply.FreeBytes, b.Reply.FreeBytes))
	})
	if !begun && heir.Reply.FreeBytes < s.opts.Monitor.ShareBytes() {
		return heir, fmt.Errorf("no shard that stays has room for its data, not even %s: enlarge their disks, or shorten the retention of traces", heir.Shard)
	}
	return heir, nil
}
