package main

import (
	"fmt"
	"time"

	"github.com/millrace/millrace/test/bench/calls"
)

// windowBytes bounds the bodies in flight.
const windowBytes = 16 << 20

var bodySizes = []int{16, 32 << 10, 4 << 20}

var bodiesRow = func() row {
	f := feature{name: "bodies", title: "Sending and pulling 100 MB, or 50,000 messages, of each size", size: 100e6, work: moveBodies}
	for _, size := range bodySizes {
		sent, pulled := bodyRates(size)
		f.rates = append(f.rates, sent, pulled)
	}
	return f.row()
}()

func bodyRates(size int) (sent, pulled figure) {
	return figure(bodySize(size) + ", sent a second"), figure(bodySize(size) + ", pulled")
}

// bodyCount gives the smallest bodies as many messages as those of 2,000 bytes, and each queue one.
func (t *trial) bodyCount(size int) int64 { return max(t.size/int64(max(size, 2000)), 4) }

func moveBodies(t *trial) error {
	var topics []calls.Orders
	for _, size := range bodySizes {
		o, err := t.orders(fmt.Sprint("-", size), size)
		if err != nil {
			return err
		}
		sent, _ := bodyRates(size)
		count := t.bodyCount(size)
		if err := t.phase(sent, func() (int64, error) {
			return count, t.conn.Finish(count, min(callsInFlight, windowBytes/size), func(n int64) { t.conn.Call(o.Send(n, 0, ""), nil) })
		}); err != nil {
			return err
		}
		if err := t.awaitCount(o, count+1); err != nil {
			return err
		}
		topics = append(topics, o)
	}
	time.Sleep(backlogAge)
	for _, o := range topics {
		_, pulled := bodyRates(o.BodyBytes)
		if err := t.drain(pulled, o, t.bodyCount(o.BodyBytes), calls.All, everyOrder); err != nil {
			return err
		}
	}
	return nil
}
