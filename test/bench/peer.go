package main

import (
	"context"
	"net"

	"github.com/millrace/millrace/test/bench/load"
)

// topic is the topic, stream or subject that takes the load.
const topic = "bench"

// A peer is a kind of server. To add one, add a row to peers and, for a new
// protocol, a load.Wire.
type peer struct {
	name string
	// jvm asks for the long warm-up.
	jvm bool
	// install fetches or builds the server into dir, which does not exist yet.
	install func(dir string) (starter, error)
}

const (
	millraceName  = "millrace"
	jetStreamName = "jetstream"
)

var peers = []peer{
	{name: millraceName, install: installMillrace},
	{name: "millrace-unindexed", install: installUnindexed},
	{name: "millrace-qmq", install: installMillraceForQMQ},
	{name: jetStreamName, install: installJetStream},
	{name: "rocketmq", jvm: true, install: installRocketMQ},
}

// A starter runs a server at its defaults, with nothing stored.
type starter func(context.Context, site) (instance, error)

// A site is where a server runs.
type site struct {
	host, dir string
	wrapper   []string
}

// An instance is a running server.
type instance interface {
	// pid is the process whose CPU and memory count.
	pid() int
	// connect creates the topic and returns a connection that is ready for sends.
	connect(context.Context) (net.Conn, load.Wire, error)
	// stored counts the messages that came over that connection, and reads back a
	// sample of their bodies.
	stored() (count int64, sample [][]byte, err error)
	kill()
}

// spread returns positions evenly over [first, last], both ends included.
func spread(first, last int64) []int64 {
	const steps = 32
	var positions []int64
	for i := int64(0); i <= steps && first <= last; i++ {
		positions = append(positions, first+(last-first)*i/steps)
	}
	return positions
}
