package main

import (
	"context"
	"net"

	"github.com/millrace/millrace/test/bench/load"
	"github.com/millrace/millrace/test/internal/server"
)

// overQMQ sends on Millrace's QMQ port. The topic is made and read back on its RocketMQ port.
func overQMQ(t *turn) sink { return qmqSink{&remotingSink{turn: t}} }

type qmqSink struct{ *remotingSink }

func (q qmqSink) connect(ctx context.Context) (conn net.Conn, wire load.Wire, err error) {
	if q.route, err = q.createTopic(ctx, q.topic); err != nil {
		return nil, nil, err
	}
	conn, err = net.Dial("tcp", q.host+server.QMQPort)
	return conn, load.NewQMQ(q.topic), err
}
