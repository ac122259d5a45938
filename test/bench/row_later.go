package main

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/millrace/millrace/test/bench/calls"
	"github.com/millrace/millrace/test/internal/remoting"
)

// These rows are of messages that join their queue some time after they are sent.

const (
	delayedRate figure = "Delayed sends a second"
	firedRate   figure = "Fired a second"
	lateness    figure = "The last is late by, ms"
	retryRate   figure = "Retries a second"
	deadRate    figure = "Dead letters a second"
	commitRate  figure = "Sent and committed a second"
	settleRate  figure = "Undecided ones committed a second"
)

var (
	timersRow = feature{
		name: "timers", title: "30,000 messages of 128 B, due at one instant", size: 30_000,
		rates: []figure{delayedRate, firedRate}, work: fireTimers, overQMQ: fireTimersQMQ,
	}.row()
	retriesRow = feature{
		name: "retries", title: "20,000 messages of 1 KiB, handed back by a consumer", size: 20_000,
		rates: []figure{retryRate, deadRate}, work: handBack, overQMQ: handBackQMQ,
	}.row()
	transactionsRow = feature{
		name: "transactions", title: "Transactions of 1 KiB, committed at once, and after 10,000 have gathered", size: 10_000,
		rates: []figure{commitRate, settleRate}, work: transact,
	}.row()
)

// dueSoon leaves time for the sends. It is a whole second, since RocketMQ holds any other instant until the next.
func (t *trial) dueSoon() time.Time {
	lead := 5*time.Second + time.Duration(t.size)*time.Second/60_000
	if t.warmUp {
		lead = 3 * time.Second
	}
	return time.Now().Add(lead).Truncate(time.Second)
}

func fireTimers(t *trial) error {
	o, err := t.orders("", 128)
	if err != nil {
		return err
	}
	due := t.dueSoon()
	timer := fmt.Sprintf(`TIMER_DELIVER_MS\u0001%d\u0002`, due.UnixMilli())
	var sent int64
	err = t.phase(delayedRate, func() (_ int64, err error) {
		sent, err = t.conn.Repeat(t.size, due.Add(-time.Second), callsInFlight, func(n int64) { t.conn.Call(o.Send(n, 0, timer), nil) })
		return sent, err
	})
	if err != nil {
		return err
	}
	return t.awaitFiring(o, sent, due)
}

func (t *trial) awaitFiring(o calls.Orders, sent int64, due time.Time) error {
	if sent < t.size && !t.warmUp {
		return fmt.Errorf("only %d of %d messages were sent before they were due", sent, t.size)
	}
	time.Sleep(time.Until(due) - 100*time.Millisecond)
	if err := t.awaitCount(o, 1); err != nil && !t.warmUp {
		return fmt.Errorf("before they are due: %w", err)
	}
	time.Sleep(time.Until(due))
	err := t.phase(firedRate, func() (int64, error) { return sent, t.awaitCount(o, sent+1) })
	t.figures[lateness] = float64(time.Since(due).Milliseconds())
	return err
}

func handBack(t *trial) error {
	const sendBack, oneSecond, giveUp = 36, 1, -1
	o, locators, err := t.consumedBacklog(1024)
	if err == nil {
		err = t.conn.Do(calls.Heartbeat("bench", o.Topic, o.Topic, calls.All), nil)
	}
	hand := func(name figure, level int, prefix string) error {
		count, err := t.repeat(name, t.size, func(n int64) {
			t.conn.Call(calls.Request{Code: sendBack, Fields: fmt.Appendf(nil,
				`"group":%q,"originTopic":%[1]q,"offset":"%d","delayLevel":"%d","maxReconsumeTimes":"16","unitMode":"false"`, o.Topic, locators[n], level)}, nil)
		})
		if err != nil {
			return err
		}
		return t.awaitCount(calls.Orders{Topic: prefix + o.Topic, Route: remoting.Route{Queues: 1}}, count)
	}
	if err != nil {
		return err
	}
	return errors.Join(hand(retryRate, oneSecond, "%RETRY%"), hand(deadRate, giveUp, "%DLQ%"))
}

func transact(t *trial) error {
	o, err := t.orders("", 1024)
	if err != nil {
		return err
	}
	prepare := func(n int64, then func(commit calls.Request)) {
		const prepared, endTransaction = 4, 37
		t.conn.Call(o.Send(n, prepared, `TRAN_MSG\u0001true\u0002PGROUP\u0001bench-producers\u0002`), func(a calls.Answer) error {
			locator, err := calls.Locator(a)
			then(calls.Request{Code: endTransaction, Fields: fmt.Appendf(nil,
				`"producerGroup":"bench-producers","topic":%q,"commitLogOffset":"%d","tranStateTableOffset":"%s","msgId":"%s","transactionId":"%[4]s",`+
					`"commitOrRollback":"8","fromTransactionCheck":"false"`, o.Topic, locator, a.Text("queueOffset"), a.Text("transactionId"))})
			return err
		})
	}
	prompt, err := t.repeat(commitRate, math.MaxInt64, func(n int64) {
		prepare(n, func(commit calls.Request) { t.conn.Call(commit, nil) })
	})
	if err != nil {
		return err
	}
	var commits []calls.Request
	if err = t.conn.Finish(t.size, callsInFlight, func(n int64) {
		prepare(prompt+n, func(commit calls.Request) { commits = append(commits, commit) })
	}); err != nil {
		return err
	}
	if err = t.phase(settleRate, func() (int64, error) {
		return t.size, t.conn.Finish(t.size, callsInFlight, func(n int64) { t.conn.Call(commits[n], nil) })
	}); err != nil {
		return err
	}
	return t.awaitCount(o, 1+prompt+t.size)
}
