package main

import "fmt"

var (
	singleSends1KiB = singleSends("single-1k", 1024, 3)
	singleSends128B = singleSends("single-128", 128, 2)
)

func singleSends(name string, bodyBytes int, timesJetStream float64) row {
	work := sends{bodyBytes: bodyBytes, inFlight: 1024}
	return row{
		name: name, title: fmt.Sprintf("Single sends, %s, 1,024 in flight", bodySize(bodyBytes)),
		contenders: []contender{
			{peer: millrace, run: work.over(overRemoting)},
			{peer: rocketMQ, run: work.over(overRemoting)},
			{peer: rocketMQFsync, run: work.over(overRemoting), once: true},
			{peer: jetStream, run: work.over(overJetStream)},
			{peer: jetStreamFsync, run: work.over(overJetStream), once: true},
		},
		targets: []target{
			{Figure: rate, Against: rocketMQ.name, AtLeast: 10},
			{Figure: rate, Against: jetStream.name, AtLeast: timesJetStream},
			{Figure: peakMemory, AtMost: 256},
		},
	}
}
