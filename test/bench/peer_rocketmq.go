package main

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"time"

	"github.com/millrace/millrace/test/bench/load"
	"github.com/millrace/millrace/test/internal/apache"
	"github.com/millrace/millrace/test/internal/process"
	"github.com/millrace/millrace/test/internal/remoting"
	"github.com/millrace/millrace/test/internal/server"
)

// brokerJVMFlags follow RocketMQ's own start script, with half of its heap. G1
// must be named, since a JVM on one core would choose the serial collector.
var brokerJVMFlags = []string{
	"-Xms4g", "-Xmx4g", "-XX:+AlwaysPreTouch", "-XX:+UseG1GC", "-XX:G1HeapRegionSize=16m",
	"-XX:G1ReservePercent=25", "-XX:InitiatingHeapOccupancyPercent=30",
}

func installMillrace(dir string) (starter, error) {
	binary, err := server.Binary(dir)
	return func(ctx context.Context, at site) (instance, error) {
		s := server.Server{
			Binary: binary, Host: at.host, Wrapper: at.wrapper,
			DataDir: filepath.Join(at.dir, "data"), LogPath: filepath.Join(at.dir, "server.log"),
		}
		if err := s.Start(ctx); err != nil {
			return nil, err
		}
		return &remotingBroker{host: at.host, process: s.Process, killAll: s.Kill}, nil
	}, err
}

func installRocketMQ(dir string) (starter, error) {
	classpath, err := apache.Install(dir)
	return func(ctx context.Context, at site) (instance, error) {
		s := apache.Server{Classpath: classpath, Host: at.host, Dir: at.dir, Wrapper: at.wrapper, BrokerFlags: brokerJVMFlags}
		if err := s.Start(ctx); err != nil {
			return nil, err
		}
		return &remotingBroker{host: at.host, process: s.Broker, killAll: s.Kill}, nil
	}, err
}

// remotingBroker is Millrace or Apache RocketMQ: both get the same bytes.
type remotingBroker struct {
	host    string
	process *process.Process
	killAll func()
	route   remoting.Route
}

func (b *remotingBroker) pid() int { return b.process.PID() }
func (b *remotingBroker) kill()    { b.killAll() }

func (b *remotingBroker) connect(ctx context.Context) (net.Conn, load.Wire, error) {
	conn, err := remoting.Dial(b.host + server.BrokerPort)
	if err != nil {
		return nil, nil, err
	}
	wire, err := b.createTopic(ctx, conn)
	if err != nil {
		conn.Close()
		return nil, nil, fmt.Errorf("create the topic: %w", err)
	}
	return conn.Conn, wire, nil
}

// createTopic leaves one message at the start of queue 0.
func (b *remotingBroker) createTopic(ctx context.Context, conn *remoting.Conn) (load.Wire, error) {
	if _, err := conn.Call(remoting.SendMessage, remoting.SendFields(topic), []byte("first")); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	err := b.process.Await(ctx, func() (err error) {
		b.route, err = remoting.LookUp(b.host+server.NameServerPort, topic)
		return err
	})
	if err != nil {
		return nil, err
	}
	return load.NewRocketMQ(topic, b.route)
}

func (b *remotingBroker) stored() (count int64, sample [][]byte, err error) {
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
		end, err := conn.MaxOffset(topic, queue)
		if err != nil {
			return 0, nil, err
		}
		count += end - first
		for _, offset := range spread(first, end-1) {
			body, err := conn.Body(topic, queue, offset)
			if err != nil {
				return 0, nil, fmt.Errorf("pull offset %d of queue %d: %w", offset, queue, err)
			}
			sample = append(sample, body)
		}
	}
	return count, sample, nil
}
