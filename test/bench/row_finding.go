package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/millrace/millrace/test/bench/calls"
	"github.com/millrace/millrace/test/internal/remoting"
)

// These rows are of finding a few messages among many.

const (
	tagRate       figure = "By 3 tags of 100, examined a second"
	tagAgainRate  figure = "By 3 tags, again"
	conditionRate figure = "By SQL92 that 1% meet"
	broadRate     figure = "By SQL92 that half meet"
	keyRate       figure = "By key, a second"
	idRate        figure = "By offset id"
	timeRate      figure = "By time"
)

var (
	filtersRow = feature{
		name: "filters", title: "Filtering a backlog of 100,000 messages of 1 KiB", size: 100_000,
		rates: []figure{tagRate, tagAgainRate, conditionRate, broadRate}, work: filter, overQMQ: filterQMQ,
	}.row()
	lookupsRow = feature{
		name: "lookups", title: "Lookups among 100,000 messages of 128 B", size: 100_000,
		rates: []figure{keyRate, idRate, timeRate}, work: lookUp,
	}.row()
)

func filter(t *trial) (err error) {
	o, _, err := t.backlog(1024)
	if err != nil {
		return err
	}
	if t.millrace == nil {
		// RocketMQ has SQL92 off by default, and the other rows have it so.
		const updateConfig = 25
		allow := func(on bool) error {
			return t.conn.Do(calls.Request{Code: updateConfig, Body: fmt.Appendf(nil, "enablePropertyFilter=%t", on)}, nil)
		}
		if err := allow(true); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, allow(false)) }()
	}
	time.Sleep(backlogAge)
	tags, tagged := calls.Filter{Language: "TAG", Expression: "tag0||tag1||tag2"}, func(n int64) bool { return calls.Tag(n) < 3 }
	where := func(condition string) calls.Filter { return calls.Filter{Language: "SQL92", Expression: condition} }
	return errors.Join(
		t.drain(tagRate, o, t.size, tags, tagged),
		t.drain(tagAgainRate, o, t.size, tags, tagged),
		t.drain(broadRate, o, t.size, where("amount >= 500 OR TAGS IN ('tag0', 'rush')"), func(n int64) bool { return calls.Amount(n) >= 500 || calls.Tag(n) == 0 }),
		t.drain(conditionRate, o, t.size, where("amount IS NOT NULL AND amount BETWEEN 100 AND 109"), func(n int64) bool { return calls.Amount(n)/10 == 10 }))
}

func lookUp(t *trial) error {
	const queryMessage, viewMessage = 12, 33
	o, locators, err := t.consumedBacklog(128)
	if err != nil {
		return err
	}
	find := func(name figure, request func(n int64) calls.Request) error {
		_, err := t.repeat(name, math.MaxInt64, func(i int64) {
			wanted := calls.Scatter(i) % t.size
			t.conn.Call(request(wanted), func(a calls.Answer) error {
				// RocketMQ also returns messages whose keys only hash alike.
				found := false
				err := o.Each(a.Body, func(n int64) error { found = found || n == wanted; return nil })
				if err == nil && !found {
					err = fmt.Errorf("order %d was not found", wanted)
				}
				return err
			})
		})
		return err
	}
	err = errors.Join(find(keyRate, func(n int64) calls.Request {
		return calls.Request{Code: queryMessage, Fields: fmt.Appendf(nil, `"topic":%q,"key":"order-%d","maxNum":"32","beginTimestamp":"0","endTimestamp":"%d"`, o.Topic, n, int64(math.MaxInt64))}
	}), find(idRate, func(n int64) calls.Request {
		return calls.Request{Code: viewMessage, Fields: fmt.Appendf(nil, `"topic":%q,"offset":"%d"`, o.Topic, locators[n])}
	}))
	if err != nil {
		return err
	}
	// A later time must never give an earlier offset, and the first and the last must differ.
	offsets := make([]int64, t.filledAt.Sub(t.fillBegan).Milliseconds()+2)
	if _, err = t.repeat(timeRate, math.MaxInt64, func(i int64) {
		millis := calls.Scatter(i) % int64(len(offsets))
		fields := fmt.Appendf(nil, `"topic":%q,"queueId":"1","timestamp":"%d"`, o.Topic, t.fillBegan.UnixMilli()+millis)
		t.conn.Call(calls.Request{Code: remoting.SearchOffset, Fields: fields}, func(a calls.Answer) error {
			offsets[millis] = a.Number("offset")
			return nil
		})
	}); err != nil {
		return err
	}
	offsets = slices.DeleteFunc(offsets, func(offset int64) bool { return offset == 0 })
	if !t.warmUp && (len(offsets) == 0 || !slices.IsSorted(offsets) || offsets[len(offsets)-1] < t.size/int64(2*o.Route.Queues)) {
		return errors.New("the offsets do not rise with the time")
	}
	return nil
}
