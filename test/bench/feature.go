package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/millrace/millrace/test/bench/calls"
	"github.com/millrace/millrace/test/internal/server"
)

const (
	// phaseLength bounds each timed part of a feature that has no fixed size.
	phaseLength = time.Second
	// backlogAge keeps a group that reads to the end from counting as live, for whose sake Millrace would pace the next.
	backlogAge = 1100 * time.Millisecond
	// callsInFlight is few enough for RocketMQ to refuse hardly any.
	callsInFlight = 256
)

// A feature is work in several timed phases, each of which gives a rate.
type feature struct {
	name, title string
	// size is the usual one, of whatever the title says.
	size  int64
	rates []figure
	work  func(*trial) error
	// overQMQ, if set, is the part of the work that QMQ's protocol has.
	overQMQ func(*trial) error
}

// row asks that no rate trails RocketMQ's.
func (f feature) row() row {
	r := row{name: f.name, title: f.title, contenders: []contender{
		{peer: millrace, run: trialOf(f.work, f.size), once: true},
		{peer: millrace, run: trialOf(f.work, 10*f.size), once: true, cold: true, name: millraceName + "-10x"},
		{peer: rocketMQ, run: trialOf(f.work, f.size), once: true},
	}}
	if f.overQMQ != nil {
		r.contenders = append(r.contenders, contender{peer: millrace, run: trialOf(f.overQMQ, f.size), once: true, cold: true, name: millraceName + "-qmq"})
	}
	for _, rate := range f.rates {
		r.targets = append(r.targets, target{Figure: rate, Against: rocketMQ.name, AtLeast: 1})
	}
	return r
}

// A trial is one run of a feature's work.
type trial struct {
	*turn
	ctx  context.Context //nolint:containedctx // A trial lasts for one call.
	conn *calls.Conn
	size int64
	// fillBegan and filledAt are when its backlog was sent.
	fillBegan, filledAt time.Time

	figures map[figure]float64
	costs   []string
}

func trialOf(work func(*trial) error, size int64) func(context.Context, *turn) (sample, error) {
	return func(ctx context.Context, t *turn) (sample, error) {
		conn, err := calls.Dial(t.host+server.BrokerPort, 256<<10)
		if err != nil {
			return sample{}, err
		}
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		tr := &trial{turn: t, ctx: ctx, conn: conn, size: t.scaled(size), figures: map[figure]float64{}}
		err = work(tr)
		return sample{Figures: tr.figures, Note: "Server CPU for each. " + strings.Join(tr.costs, ". ") + "."}, err
	}
}

// phase times work, which returns how many things it has done. Without a name it is not timed.
func (t *trial) phase(name figure, work func() (int64, error)) error {
	if name == "" {
		_, err := work()
		return err
	}
	s, err := t.timed(work)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	t.figures[name], t.figures[peakMemory] = s.Figures[rate], s.Figures[peakMemory]
	cost := fmt.Sprintf("%s: %s µs", name, number(s.Figures[serverCPU]))
	if s.Figures[loadBusy] >= 90 {
		cost += ", where the load is the limit"
	}
	t.costs = append(t.costs, cost)
	return nil
}

// repeat is a phase of calls that ends in time, or after most of them.
func (t *trial) repeat(name figure, most int64, begin func(n int64)) (begun int64, err error) {
	err = t.phase(name, func() (int64, error) {
		begun, err = t.conn.Repeat(most, t.deadline(), callsInFlight, begin)
		return begun, err
	})
	return begun, err
}

func (t *trial) deadline() time.Time { return time.Now().Add(min(phaseLength, t.duration)) }

// orders creates a topic.
func (t *trial) orders(suffix string, bodyBytes int) (o calls.Orders, err error) {
	o = calls.Orders{Topic: t.topic + suffix, BodyBytes: bodyBytes}
	o.Route, err = t.createTopic(t.ctx, o.Topic)
	return o, err
}

// backlog creates a topic with the trial's size in orders, and returns their locators.
func (t *trial) backlog(bodyBytes int) (o calls.Orders, locators []int64, err error) {
	if o, err = t.orders("", bodyBytes); err != nil {
		return o, nil, err
	}
	locators, t.fillBegan = make([]int64, t.size), time.Now()
	err = t.conn.Finish(t.size, callsInFlight, func(n int64) {
		t.conn.Call(o.Send(n, 0, ""), func(a calls.Answer) (err error) {
			locators[n], err = calls.Locator(a)
			return err
		})
	})
	if t.filledAt = time.Now(); err == nil {
		err = t.awaitCount(o, t.size+1)
	}
	return o, locators, err
}

// awaitCount returns once a topic has been given exactly so many messages.
func (t *trial) awaitCount(o calls.Orders, want int64) error {
	for deadline := time.Now().Add(indexTimeout); ; time.Sleep(5 * time.Millisecond) {
		if count, err := o.Count(t.conn); err != nil || count == want {
			return err
		} else if count > want || time.Now().After(deadline) {
			return fmt.Errorf("topic %s has %d messages, not %d", o.Topic, count, want)
		}
	}
}

// consumedBacklog is a backlog that a group has read, which leaves it in either server's page cache.
func (t *trial) consumedBacklog(bodyBytes int) (o calls.Orders, locators []int64, err error) {
	if o, locators, err = t.backlog(bodyBytes); err == nil {
		err = t.drain("", o, t.size, calls.All, everyOrder)
	}
	return o, locators, err
}

func everyOrder(int64) bool { return true }

// drain has a new group consume the orders, and checks that it gets each that it wants once, and no other.
func (t *trial) drain(name figure, o calls.Orders, count int64, filter calls.Filter, wants func(n int64) bool) error {
	group := fmt.Sprint(o.Topic, "-", len(t.costs))
	if err := t.conn.Do(calls.Heartbeat("bench", group, o.Topic, filter), nil); err != nil {
		return err
	}
	got := make([]uint8, count)
	err := t.phase(name, func() (int64, error) {
		return count, o.Drain(t.conn, group, filter, func(n int64) error {
			if n >= count {
				return fmt.Errorf("order %d was never sent", n)
			}
			got[n]++
			return nil
		})
	})
	for n := int64(0); n < count && err == nil; n++ {
		if got[n] > 1 || wants(n) != (got[n] == 1) {
			err = fmt.Errorf("%s: order %d has arrived %d times", name, n, got[n])
		}
	}
	return err
}
