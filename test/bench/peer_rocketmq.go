package main

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"time"

	"github.com/millrace/millrace/test/bench/load"
	"github.com/millrace/millrace/test/internal/apache"
	"github.com/millrace/millrace/test/internal/remoting"
	"github.com/millrace/millrace/test/internal/server"
)

// brokerJVMFlags follow RocketMQ's own start script, with half of its heap. G1
// must be named, since a JVM on one core would choose the serial collector.
var brokerJVMFlags = []string{
	"-Xms4g", "-Xmx4g", "-XX:+AlwaysPreTouch", "-XX:+UseG1GC", "-XX:G1HeapRegionSize=16m",
	"-XX:G1ReservePercent=25", "-XX:InitiatingHeapOccupancyPercent=30",
}

const (
	// promptCleaning spares a wait of up to ten seconds after each round.
	promptCleaning = "cleanResourceInterval=1000\n"
	// cleanerDelay is how long after its start a broker first deletes files.
	cleanerDelay = time.Minute
)

var (
	rocketMQ      = rocketMQWith("rocketmq", "")
	rocketMQFsync = rocketMQWith("rocketmq-fsync", "flushDiskType=SYNC_FLUSH\n")
)

// rocketMQWith is a name server and a broker. settings are lines of key=value that depart from the defaults.
func rocketMQWith(name, settings string) *peer {
	return &peer{name: name, jvm: true, start: func(ctx context.Context, in *instance) error {
		classpath, err := in.install("rocketmq", apache.Install)
		if err != nil {
			return err
		}
		s := apache.Server{
			Classpath: classpath, Host: in.host, Dir: in.dir, Settings: promptCleaning + settings,
			Wrapper: pinned(in.serverCPU), BrokerFlags: brokerJVMFlags,
		}
		if err := s.Start(ctx); err != nil {
			return err
		}
		in.product = "Apache RocketMQ " + apache.Version
		in.servers, in.helpers = append(in.servers, s.Broker), append(in.helpers, s.NameServer)
		cleansFrom := time.Now().Add(cleanerDelay)
		in.discard = func(ctx context.Context) error {
			if time.Now().Before(cleansFrom) {
				return nil
			}
			return in.trimCommitLog(ctx)
		}
		return nil
	}}
}

// trimCommitLog has the broker delete all but the file that it writes and the one that it has readied.
func (in *instance) trimCommitLog(ctx context.Context) error {
	const updateConfig, deleteExpired, keptFiles, patience = 25, 329, 2, 15 * time.Second
	trimmed := func() bool {
		files, _ := filepath.Glob(filepath.Join(in.dir, "store", "commitlog", "*")) // The pattern is well formed.
		return len(files) <= keptFiles
	}
	if trimmed() {
		return nil
	}
	conn, err := remoting.Dial(in.host + server.BrokerPort)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := conn.Call(updateConfig, nil, []byte("fileReservedTime=0")); err != nil {
		return err
	}
	if _, err := conn.Call(deleteExpired, nil, nil); err != nil {
		return err
	}
	// A file that a reader still holds goes another time.
	for end := time.Now().Add(patience); !trimmed() && time.Now().Before(end) && ctx.Err() == nil; {
		time.Sleep(100 * time.Millisecond)
	}
	_, err = conn.Call(updateConfig, nil, []byte("fileReservedTime=72"))
	return err
}

// overRemoting is for Millrace and Apache RocketMQ: both get the same bytes.
func overRemoting(t *turn) sink { return &remotingSink{turn: t} }

type remotingSink struct {
	*turn
	route remoting.Route
}

func (b *remotingSink) connect(ctx context.Context) (conn net.Conn, wire load.Wire, err error) {
	if b.route, err = b.createTopic(ctx, b.topic); err != nil {
		return nil, nil, err
	}
	if wire, err = load.NewRocketMQ(b.topic, b.route); err != nil {
		return nil, nil, err
	}
	conn, err = net.Dial("tcp", b.host+server.BrokerPort)
	return conn, wire, err
}

// createTopic does so as clients do, by a send. That leaves one message at the start of queue 0.
func (in *instance) createTopic(ctx context.Context, topic string) (route remoting.Route, err error) {
	conn, err := remoting.Dial(in.host + server.BrokerPort)
	if err != nil {
		return route, err
	}
	defer conn.Close()
	err = in.await(ctx, func() error {
		_, err := conn.Call(remoting.SendMessage, remoting.SendFields(topic), []byte("first"))
		return err
	})
	if err != nil {
		return route, fmt.Errorf("create the topic: %w", err)
	}
	err = in.await(ctx, func() (err error) {
		route, err = remoting.LookUp(in.host+server.NameServerPort, topic)
		return err
	})
	return route, err
}

func (b *remotingSink) stored() (count int64, sample [][]byte, err error) {
	conn, err := remoting.Dial(b.host + server.BrokerPort)
	if err != nil {
		return 0, nil, err
	}
	defer conn.Close()
	for queue := range b.route.Queues {
		var first int64
		if queue == 0 {
			first = 1
		}
		end, err := conn.MaxOffset(b.topic, queue)
		if err != nil {
			return 0, nil, err
		}
		count += end - first
		for _, offset := range spread(first, end-1) {
			body, err := conn.Body(b.topic, queue, offset)
			if err != nil {
				return 0, nil, fmt.Errorf("pull offset %d of queue %d: %w", offset, queue, err)
			}
			sample = append(sample, body)
		}
	}
	return count, sample, nil
}
