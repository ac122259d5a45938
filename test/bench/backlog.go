package main

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/millrace/millrace/test/bench/load"
	"github.com/millrace/millrace/test/internal/remoting"
	"github.com/millrace/millrace/test/internal/server"
)

const (
	backlogBodyBytes = 1024
	// fillTimeout lets a slow sender write the same backlog as a fast one.
	fillTimeout = 5 * time.Minute
	// clientBatch is what RocketMQ's consumers ask for by default, and the most that its broker gives at its defaults.
	clientBatch = 32
)

// A backlog is single sends, which one contender stores once and then consumes with a new group each time.
type backlog struct {
	over func(*turn) sink

	topic     string
	messages  int64
	generator *load.Generator
}

func (b *backlog) prepare(ctx context.Context, t *turn) error {
	_, err := b.fill(ctx, t, fillTimeout)
	return err
}

func (b *backlog) fill(ctx context.Context, t *turn, within time.Duration) (sample, error) {
	topic := b.over(t)
	conn, wire, err := topic.connect(ctx)
	if err != nil {
		return sample{}, err
	}
	defer conn.Close()
	b.topic, b.generator = t.topic, load.New(conn, wire, backlogBodyBytes, 1024)
	var result load.Result
	s, err := t.timed(func() (_ int64, err error) {
		result, err = b.generator.Run(ctx, load.Limit{Sends: t.messages(backlogBodyBytes), Duration: within})
		b.messages = result.Confirmed
		return b.messages, err
	})
	if err != nil {
		return s, err
	}
	return s, verify(topic, b.generator.Sent, result)
}

// drain times the consuming of as much as the limit allows. hello opens the connection.
func (b *backlog) drain(ctx context.Context, t *turn, l limit, port, hello string, source load.Source) (s sample, received int64, err error) {
	conn, err := net.Dial("tcp", t.host+port)
	if err != nil {
		return s, 0, err
	}
	defer conn.Close()
	if _, err := conn.Write([]byte(hello)); err != nil {
		return s, 0, err
	}
	d := load.Drain{Messages: min(b.messages, l.messages(backlogBodyBytes)), Duration: l.duration, Number: b.generator.Number}
	s, err = t.timed(func() (_ int64, err error) {
		received, _, err = d.Run(ctx, conn, source)
		return received, err
	})
	return s, received, err
}

// group names a new group for one part of a turn.
func (b *backlog) group(t *turn, part string, batch int) (load.Group, error) {
	route, err := remoting.LookUp(t.host+server.NameServerPort, b.topic)
	return load.Group{Name: t.topic + "-" + part, Topic: b.topic, Route: route, Batch: batch}, err
}

// awaitConsumed checks that the server has moved a group past all that it received.
func awaitConsumed(ctx context.Context, t *turn, g load.Group, received int64) error {
	conn, err := remoting.Dial(t.host + server.BrokerPort)
	if err != nil {
		return err
	}
	defer conn.Close()
	return t.await(ctx, func() error {
		var passed int64
		for queue := range g.Route.Queues {
			offset, err := conn.CommittedOffset(g.Name, g.Topic, queue)
			if err != nil {
				return err
			}
			passed += offset
		}
		if passed < received {
			return fmt.Errorf("group %s has acked %d messages, and its offsets have passed %d", g.Name, received, passed)
		}
		return nil
	})
}
