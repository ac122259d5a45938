package main

import (
	"context"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/millrace/millrace/test/bench/load"
	"github.com/millrace/millrace/test/internal/process"
)

const natsPort = ":4222"

// installJetStream builds the version that go.mod names as a tool.
func installJetStream(dir string) (starter, error) {
	binary := filepath.Join(dir, "nats-server")
	err := process.Run(exec.Command("go", "build", "-o", binary, "github.com/nats-io/nats-server/v2"))
	return func(ctx context.Context, at site) (instance, error) {
		cmd := process.Command(at.wrapper, binary, "--jetstream", "--store_dir", at.dir, "--addr", at.host)
		started, err := process.Start(cmd, filepath.Join(at.dir, "server.log"))
		if err != nil {
			return nil, err
		}
		return jetStream{address: at.host + natsPort, process: started}, nil
	}, err
}

type jetStream struct {
	address string
	process *process.Process
}

func (j jetStream) pid() int { return j.process.PID() }
func (j jetStream) kill()    { j.process.Kill() }

func (j jetStream) connect(ctx context.Context) (net.Conn, load.Wire, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	err := j.process.Await(ctx, func() error {
		return j.manage(func(streams nats.JetStreamManager) error {
			_, err := streams.AddStream(&nats.StreamConfig{Name: topic, Storage: nats.FileStorage})
			return err
		})
	})
	if err != nil {
		return nil, nil, err
	}
	conn, err := net.Dial("tcp", j.address)
	if err != nil {
		return nil, nil, err
	}
	if _, err := io.WriteString(conn, load.JetStreamHello); err != nil {
		conn.Close()
		return nil, nil, err
	}
	return conn, load.JetStream{Subject: topic}, nil
}

func (j jetStream) stored() (count int64, sample [][]byte, err error) {
	err = j.manage(func(streams nats.JetStreamManager) error {
		info, err := streams.StreamInfo(topic)
		if err != nil {
			return err
		}
		count = int64(info.State.Msgs)
		for _, seq := range spread(1, count) {
			message, err := streams.GetMsg(topic, uint64(seq))
			if err != nil {
				return err
			}
			sample = append(sample, message.Data)
		}
		return nil
	})
	return count, sample, err
}

// manage lends a connection of NATS's own client, for what is not measured.
func (j jetStream) manage(use func(nats.JetStreamManager) error) error {
	conn, err := nats.Connect(j.address, nats.NoReconnect())
	if err != nil {
		return err
	}
	defer conn.Close()
	streams, err := conn.JetStream()
	if err != nil {
		return err
	}
	return use(streams)
}
