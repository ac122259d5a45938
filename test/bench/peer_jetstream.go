package main

import (
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/millrace/millrace/test/bench/load"
	"github.com/millrace/millrace/test/internal/process"
)

const natsPort = ":4222"

var (
	jetStream      = jetStreamWith("jetstream", "")
	jetStreamFsync = jetStreamWith("jetstream-fsync", "jetstream { sync_interval: always }")
)

// jetStreamWith is one server. settings are the text of its configuration file.
func jetStreamWith(name, settings string) *peer {
	return &peer{name: name, start: func(ctx context.Context, in *instance) error {
		if err := in.launchNATS(in.host, settings); err != nil {
			return err
		}
		return in.await(ctx, func() error {
			return in.manageStreams(func(nats.JetStreamManager) error { return nil })
		})
	}}
}

// launchNATS runs the release that go.mod names as a tool, on one of the instance's addresses, and does not wait.
func (in *instance) launchNATS(host, settings string) error {
	binary, err := in.install("nats", func(string) (string, error) {
		path, err := exec.Command("go", "tool", "-n", "nats-server").Output()
		return strings.TrimSpace(string(path)), err
	})
	if err != nil {
		return err
	}
	version, err := exec.Command(binary, "--version").Output()
	if err != nil {
		return err
	}
	in.product = "NATS JetStream " + strings.TrimSpace(strings.TrimPrefix(string(version), "nats-server: v"))
	dir := filepath.Join(in.dir, host)
	if err := os.WriteFile(dir+".conf", []byte("listen: \""+host+natsPort+"\"\n"+settings), 0o600); err != nil {
		return err
	}
	started, err := process.Start(process.Command(pinned(in.serverCPU), binary, "--config", dir+".conf", "--jetstream", "--store_dir", dir), dir+".log")
	if err == nil {
		in.servers = append(in.servers, started)
	}
	return err
}

func overJetStream(t *turn) sink { return jetStreamSink{t} }

type jetStreamSink struct{ *turn }

func (j jetStreamSink) connect(ctx context.Context) (net.Conn, load.Wire, error) {
	leader := j.host
	err := j.await(ctx, func() error {
		return j.manageStreams(func(streams nats.JetStreamManager) error {
			stream, err := streams.AddStream(&nats.StreamConfig{Name: j.topic, Storage: nats.FileStorage, Replicas: len(j.servers)})
			if err == nil && len(j.servers) > 1 {
				leader = stream.Cluster.Leader
			}
			return err
		})
	})
	if err != nil {
		return nil, nil, err
	}
	conn, err := net.Dial("tcp", leader+natsPort)
	if err != nil {
		return nil, nil, err
	}
	if _, err := io.WriteString(conn, load.JetStreamHello); err != nil {
		conn.Close()
		return nil, nil, err
	}
	return conn, load.JetStream{Subject: j.topic}, nil
}

func (j jetStreamSink) stored() (count int64, sample [][]byte, err error) {
	err = j.manageStreams(func(streams nats.JetStreamManager) error {
		info, err := streams.StreamInfo(j.topic)
		if err != nil {
			return err
		}
		count = int64(info.State.Msgs)
		for _, seq := range spread(1, count) {
			message, err := streams.GetMsg(j.topic, uint64(seq))
			if err != nil {
				return err
			}
			sample = append(sample, message.Data)
		}
		return nil
	})
	return count, sample, err
}

// manageStreams lends a connection of NATS's own client, for what is not measured.
func (in *instance) manageStreams(use func(nats.JetStreamManager) error) error {
	conn, err := nats.Connect(in.host+natsPort, nats.NoReconnect())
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
