package main

import (
	"bytes"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/test/bench/calls"
	"github.com/millrace/millrace/test/internal/server"
)

const (
	joinRate figure = "First heartbeats a second"
	beatRate figure = "Later heartbeats"
	lockRate figure = "Requests for locks"

	groupSize = 20
)

var clientsRow = feature{
	name: "clients", title: "1,000 ordered consumers that start together, in groups of 20", size: 1000,
	rates: []figure{joinRate, beatRate, lockRate}, work: attend,
}.row()

func attend(t *trial) error {
	o, err := t.orders("", 0)
	if err != nil {
		return err
	}
	conns := make([]*calls.Conn, t.size)
	for i := range conns {
		if conns[i], err = calls.Dial(t.host+server.BrokerPort, 4<<10); err != nil {
			return err
		}
		defer conns[i].Close()
	}
	// all has each client repeat its request until the deadline, and make it once at least.
	all := func(name figure, deadline time.Time, request func(client, group string, member int) (calls.Request, func(calls.Answer) error)) error {
		var made atomic.Int64
		return t.phase(name, func() (int64, error) {
			var clients errgroup.Group
			for i, conn := range conns {
				clients.Go(func() error {
					r, then := request(fmt.Sprint("10.0.0.1@", i), fmt.Sprint(o.Topic, "-", i/groupSize), i%groupSize)
					count, err := conn.Repeat(1<<40, deadline, 1, func(int64) { conn.Call(r, then) })
					made.Add(count)
					return err
				})
			}
			err := clients.Wait()
			return made.Load(), err
		})
	}
	beat := func(client, group string, _ int) (calls.Request, func(calls.Answer) error) {
		return calls.Heartbeat(client, group, o.Topic, calls.All), nil
	}
	if err := all(joinRate, time.Now(), beat); err != nil {
		return err
	}
	if err := all(beatRate, t.deadline(), beat); err != nil {
		return err
	}
	// Several members of a group ask for each queue, and only one may get it.
	holders := make(map[string]string)
	var mu sync.Mutex
	err = all(lockRate, t.deadline(), func(client, group string, member int) (calls.Request, func(calls.Answer) error) {
		const lockQueues = 41
		queue := member % o.Route.Queues
		body := fmt.Appendf(nil, `{"clientId":%q,"consumerGroup":%q,"mqSet":[{"brokerName":%q,"queueId":%d,"topic":%q}],"onlyThisBroker":false}`,
			client, group, o.Route.BrokerName, queue, o.Topic)
		lock := fmt.Sprint(group, "/", queue)
		return calls.Request{Code: lockQueues, Body: body}, func(a calls.Answer) error {
			if !bytes.Contains(a.Body, []byte("queueId")) {
				return nil
			}
			mu.Lock()
			defer mu.Unlock()
			if holder, held := holders[lock]; held && holder != client {
				return fmt.Errorf("both %s and %s hold %s", holder, client, lock)
			}
			holders[lock] = client
			return nil
		}
	})
	if want := len(conns) / groupSize * o.Route.Queues; err == nil && len(holders) < want {
		err = fmt.Errorf("%d of %d queues were locked", len(holders), want)
	}
	return err
}
