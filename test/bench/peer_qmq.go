package main

import (
	"context"
	"net"

	"github.com/millrace/millrace/test/bench/load"
	"github.com/millrace/millrace/test/internal/server"
)

func installMillraceForQMQ(dir string) (starter, error) {
	start, err := installMillrace(dir)
	return func(ctx context.Context, at site) (instance, error) {
		started, err := start(ctx, at)
		return qmqBroker{started, at.host}, err
	}, err
}

// qmqBroker takes its load on QMQ's port. The topic is made and read back on RocketMQ's.
type qmqBroker struct {
	instance
	host string
}

func (b qmqBroker) connect(ctx context.Context) (net.Conn, load.Wire, error) {
	other, _, err := b.instance.connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	other.Close()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", b.host+server.QMQPort)
	return conn, load.NewQMQ(topic), err
}
