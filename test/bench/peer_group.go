package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/millrace/millrace/test/internal/process"
	"github.com/millrace/millrace/test/internal/server"
)

const natsRoutePort = ":6222"

// The members of a group share the server's core, and talk over mutual TLS.
var (
	millraceGroup       = millraceGroupVia("leader")
	jetStreamGroup      = jetStreamGroupWith(jetStream.name, "")
	jetStreamGroupFsync = jetStreamGroupWith(jetStreamFsync.name, "jetstream { sync_interval: always }")
)

func (in *instance) threeHosts() ([]string, error) {
	second, secondErr := in.claimHost()
	third, thirdErr := in.claimHost()
	return []string{in.host, second, third}, errors.Join(secondErr, thirdErr)
}

// millraceGroupVia makes a member with that role the instance's host.
func millraceGroupVia(role string) *peer {
	return &peer{name: millraceName, start: func(ctx context.Context, in *instance) error {
		if err := in.launchGroup(); err != nil {
			return err
		}
		return in.await(ctx, func() (err error) {
			for _, member := range in.group {
				status, statusErr := member.API().Status()
				if err = errors.Join(err, statusErr, member.API().Ready()); status.Role == role {
					in.millrace, in.host = member, member.Host
				}
			}
			if in.millrace == nil {
				return errors.Join(err, fmt.Errorf("no member is a %s", role))
			}
			return err
		})
	}}
}

func (in *instance) launchGroup() error {
	hosts, err := in.threeHosts()
	if err != nil {
		return err
	}
	certs, peers := filepath.Join(in.dir, "certs"), fmt.Sprintf("n0=%s,n1=%s,n2=%s", hosts[0], hosts[1], hosts[2])
	for i, host := range hosts {
		member, err := in.newMillrace(host, "--name", fmt.Sprint("n", i), "--peers", peers, "--peer-certs", certs)
		if err == nil && i == 0 {
			err = process.Run(exec.Command(member.Binary, "certs", certs))
		}
		if err == nil {
			err = in.launch(member)
		}
		if err != nil {
			return err
		}
		in.group = append(in.group, member)
	}
	return nil
}

// launch starts a server, in place of its last run if that was killed.
func (in *instance) launch(s *server.Server) error {
	in.servers = slices.DeleteFunc(in.servers, func(p *process.Process) bool { return p == s.Process })
	if err := s.Launch(); err != nil {
		return err
	}
	in.servers = append(in.servers, s.Process)
	return nil
}

// awaitCopy returns once a member holds as many messages as the instance's host does.
func (in *instance) awaitCopy(ctx context.Context, member *server.Server) error {
	want, err := messagesOn(in.millrace)
	if err != nil {
		return err
	}
	return in.await(ctx, func() error {
		has, err := messagesOn(member)
		if err == nil && has != want {
			err = fmt.Errorf("%s holds %d messages of %d", member.Host, has, want)
		}
		return err
	})
}

// jetStreamGroupWith names each server for its host, so that a stream tells where its leader is.
func jetStreamGroupWith(name, settings string) *peer {
	const cluster = `
server_name: %q
cluster { name: bench, listen: %q, routes: [%s], tls { cert_file: %[4]q, key_file: %[4]q, ca_file: %[4]q } }
`
	return &peer{name: name, start: func(ctx context.Context, in *instance) error {
		hosts, err := in.threeHosts()
		if err == nil {
			err = in.certify(hosts...)
		}
		if err != nil {
			return err
		}
		routes := `"nats://` + strings.Join(hosts, natsRoutePort+`", "nats://`) + natsRoutePort + `"`
		for _, host := range hosts {
			if err := in.launchNATS(host, settings+fmt.Sprintf(cluster, host, host+natsRoutePort, routes, in.certificatePath())); err != nil {
				return err
			}
		}
		return in.await(ctx, func() error {
			return in.manageStreams(func(streams nats.JetStreamManager) error {
				_, err := streams.AccountInfo(nats.MaxWait(250 * time.Millisecond)) // Without a leader, nothing answers.
				return err
			})
		})
	}}
}
