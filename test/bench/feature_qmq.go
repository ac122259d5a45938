package main

import (
	"fmt"
	"net"
	"time"

	"github.com/millrace/millrace/test/bench/calls"
	"github.com/millrace/millrace/test/bench/load"
	"github.com/millrace/millrace/test/internal/remoting"
	"github.com/millrace/millrace/test/internal/server"
)

const leasedTagRate figure = "Examined a second, leasing 1 tag of 16"

// sendQMQ sends the trial's size in messages, or as many as it can in some time.
func (t *trial) sendQMQ(name figure, wire *load.QMQ, bodyBytes int, within time.Duration) (g *load.Generator, sent int64, err error) {
	conn, err := net.Dial("tcp", t.host+server.QMQPort)
	if err != nil {
		return nil, 0, err
	}
	defer conn.Close()
	g = load.New(conn, wire, bodyBytes, callsInFlight)
	err = t.phase(name, func() (int64, error) {
		result, err := g.Run(t.ctx, load.Limit{Sends: t.size, Duration: within})
		if sent = result.Confirmed; err == nil && result.Refused > 0 {
			err = fmt.Errorf("a send was refused: %q", result.FirstRefusal)
		}
		return sent, err
	})
	return g, sent, err
}

// pullQMQ has a group lease and ack what a drain asks for. One that asks for nothing subscribes.
func (t *trial) pullQMQ(drain *load.Drain, tag string) error {
	conn, err := net.Dial("tcp", t.host+server.QMQPort)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, _, err = drain.Run(t.ctx, conn, &load.QMQPulls{Group: load.Group{Name: t.topic, Topic: t.topic, Batch: 32}, Consumers: 4, Tag: tag})
	return err
}

func fireTimersQMQ(t *trial) error {
	o, err := t.orders("", 0)
	if err != nil {
		return err
	}
	wire := load.NewQMQ(o.Topic)
	wire.DueAt = t.dueSoon()
	_, sent, err := t.sendQMQ(delayedRate, wire, 128, time.Until(wire.DueAt)-time.Second)
	if err != nil {
		return err
	}
	return t.awaitFiring(o, sent, wire.DueAt)
}

// handBackQMQ sends the copies that QMQ's consumers make.
func handBackQMQ(t *trial) error {
	if err := t.pullQMQ(new(load.Drain), ""); err != nil {
		return err
	}
	hand := func(name figure, subjectPrefix, topicPrefix string) error {
		wire := load.NewQMQ(subjectPrefix + t.topic + "%" + t.topic)
		wire.DueAt = time.Now().Add(time.Second)
		_, sent, err := t.sendQMQ(name, wire, 1024, phaseLength)
		if err != nil {
			return err
		}
		return t.awaitCount(calls.Orders{Topic: topicPrefix + t.topic + "@" + t.topic, Route: remoting.Route{Queues: 1}}, sent)
	}
	if err := hand(retryRate, "%RETRY%", "%RETRY%"); err != nil {
		return err
	}
	return hand(deadRate, "%DEAD_RETRY%", "%DLQ%")
}

func filterQMQ(t *trial) error {
	const tags, wanted = 16, "TagA"
	if err := t.pullQMQ(new(load.Drain), wanted); err != nil {
		return err
	}
	wire := load.NewQMQ(t.topic)
	wire.MoreTags = tags - 1
	g, sent, err := t.sendQMQ("", wire, 1024, time.Minute)
	if err != nil {
		return err
	}
	time.Sleep(backlogAge)
	drain := &load.Drain{Messages: (sent + tags - 1) / tags, Number: func(body []byte) (int64, bool) {
		seq, known := g.Number(body)
		return seq, known && seq%tags == 0
	}}
	return t.phase(leasedTagRate, func() (int64, error) { return sent, t.pullQMQ(drain, wanted) })
}
