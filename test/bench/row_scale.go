package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/millrace/millrace/test/bench/load"
	"github.com/millrace/millrace/test/internal/remoting"
	"github.com/millrace/millrace/test/internal/server"
)

const (
	manyTopics      = 40_000
	manyConnections = 10_000
)

// fullLoad is the work of the first row, against which the rows for scale are measured.
var fullLoad = sends{bodyBytes: 1024, inFlight: 1024}

var scaleRow = row{
	name: "scale", title: "Single sends of 1 KiB to 40,000 topics, over 10,000 connections, and over TLS with credentials",
	contenders: []contender{
		{peer: millrace, run: fullLoad.over(overRemoting)},
		{name: "topics", peer: millrace, run: fullLoad.over(overManyTopics)},
		{name: "connections", peer: millrace, run: fullLoad.over(overManyConnections(false))},
		{name: "connections-singly", peer: millrace, run: fullLoad.over(overManyConnections(true)), once: true},
		{name: "tls", peer: &peer{name: millraceName, start: startSecured}, run: fullLoad.over(overTLS)},
	},
	targets: []target{
		{Figure: rate, Of: "topics", Against: millraceName, AtLeast: 0.6},
		{Figure: rate, Of: "connections", Against: millraceName, AtLeast: 0.6},
		{Figure: rate, Of: "tls", Against: millraceName, AtLeast: 0.6},
		{Figure: peakMemory, Of: "topics", AtMost: 512},
	},
}

func overManyTopics(t *turn) sink { return &topicsSink{turn: t, from: map[string]int64{}} }

// topicsSink has the same topics in every turn, so it counts from where they stood.
type topicsSink struct {
	*turn
	before int64
	// from is where sampledQueue stood in a few topics.
	from map[string]int64
}

const sampledQueue = 1

func (s *topicsSink) connect(context.Context) (net.Conn, load.Wire, error) {
	conn, err := remoting.Dial(s.host + server.BrokerPort)
	if err != nil {
		return nil, nil, err
	}
	wire, err := s.prepare(conn)
	if err != nil {
		return nil, nil, errors.Join(err, conn.Close())
	}
	return conn, wire, nil
}

func (s *topicsSink) prepare(conn *remoting.Conn) (_ load.Wire, err error) {
	if err := createNumberedTopics(conn); err != nil {
		return nil, fmt.Errorf("create the topics: %w", err)
	}
	for _, n := range spread(0, manyTopics-1) {
		topic := load.NumberedTopic(int(n))
		if s.from[topic], err = conn.MaxOffset(topic, sampledQueue); err != nil {
			return nil, err
		}
	}
	if s.before, err = messagesOn(s.millrace); err != nil {
		return nil, err
	}
	route, err := remoting.LookUp(s.host+server.NameServerPort, load.NumberedTopic(0))
	if err != nil {
		return nil, err
	}
	wire, err := load.NewRocketMQ(load.NumberedTopic(0), route)
	if err != nil {
		return nil, err
	}
	return load.OverTopics(wire, manyTopics), nil
}

func createNumberedTopics(conn net.Conn) error {
	var sends []byte
	for n := range manyTopics {
		send := remoting.Command{Code: remoting.SendMessage, Opaque: n, Fields: remoting.SendFields(load.NumberedTopic(n)), Body: []byte("first")}
		sends = append(sends, send.Encode()...)
	}
	go func() { _, _ = conn.Write(sends) }() // If it fails, so does a read.
	for range manyTopics {
		if reply, err := remoting.Read(conn); err != nil {
			return err
		} else if reply.Code != remoting.Success {
			return errors.New(reply.Remark)
		}
	}
	return nil
}

func (s *topicsSink) stored() (count int64, sample [][]byte, err error) {
	conn, err := remoting.Dial(s.host + server.BrokerPort)
	if err != nil {
		return 0, nil, err
	}
	defer conn.Close()
	for topic, offset := range s.from {
		end, err := conn.MaxOffset(topic, sampledQueue)
		for ; offset < end && err == nil; offset++ {
			var body []byte
			body, err = conn.Body(topic, sampledQueue, offset)
			sample = append(sample, body)
		}
		if err != nil {
			return 0, nil, fmt.Errorf("%s: %w", topic, err)
		}
	}
	count, err = messagesOn(s.millrace)
	return count - s.before, sample, err
}

func messagesOn(s *server.Server) (int64, error) {
	status, err := s.API().Status()
	return status.Broker.Messages, err
}

// redialled is a sink whose sends take another way than its usual connection.
type redialled struct {
	sink
	dial func(context.Context, load.Wire) (net.Conn, load.Wire, error)
}

func (r redialled) connect(ctx context.Context) (net.Conn, load.Wire, error) {
	usual, wire, err := r.sink.connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer usual.Close()
	return r.dial(ctx, wire)
}

func overManyConnections(singly bool) func(*turn) sink {
	return func(t *turn) sink {
		return redialled{overRemoting(t), func(ctx context.Context, wire load.Wire) (net.Conn, load.Wire, error) {
			// Those of the warm-up must have gone, and these must all have been accepted.
			if err := t.awaitConnections(ctx, func(open float64) bool { return open < 10 }); err != nil {
				return nil, nil, err
			}
			conn, err := load.DialMany(t.host+server.BrokerPort, manyConnections, singly)
			if err != nil {
				return nil, nil, err
			}
			if err := t.awaitConnections(ctx, func(open float64) bool { return open >= manyConnections }); err != nil {
				return nil, nil, errors.Join(err, conn.Close())
			}
			return conn, wire, nil
		}}
	}
}

func (in *instance) awaitConnections(ctx context.Context, wanted func(open float64) bool) error {
	return in.await(ctx, func() error {
		open, err := in.millrace.API().Metric("millrace_transport_connections", nil)
		if err == nil && !wanted(open) {
			err = fmt.Errorf("%.0f connections are open", open)
		}
		return err
	})
}

// On loopback, only the external port asks for credentials.
const (
	securedPort           = ":10912"
	userKey, userSecret   = "bench", "not a real secret"
	securedSettingsFormat = `
external: {enabled: true, ports: {broker: 10912}}
tls: {cert: %[1]q, key: %[1]q}
access: {users: [{key: %q, secret: %q, send: ["b*"]}]}
`
)

func startSecured(ctx context.Context, in *instance) error {
	path := filepath.Join(in.dir, "millrace.yaml")
	settings := fmt.Appendf(nil, securedSettingsFormat, in.certificatePath(), userKey, userSecret)
	if err := errors.Join(in.certify(in.host), os.WriteFile(path, settings, 0o600)); err != nil {
		return err
	}
	return millraceWith(millraceName, "--config", path).start(ctx, in)
}

func overTLS(t *turn) sink {
	return redialled{overRemoting(t), func(ctx context.Context, wire load.Wire) (net.Conn, load.Wire, error) {
		ca, err := os.ReadFile(t.certificatePath())
		if err != nil {
			return nil, nil, err
		}
		config := &tls.Config{ServerName: t.host, RootCAs: x509.NewCertPool()}
		config.RootCAs.AppendCertsFromPEM(ca)
		conn, err := net.Dial("tcp", t.host+securedPort)
		if err == nil {
			conn, err = load.Secure(ctx, conn, config)
		}
		return conn, load.Signed(wire, userKey, userSecret), err
	}}
}
