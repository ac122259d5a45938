package main

import (
	"context"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/millrace/millrace/test/internal/server"
)

const millraceName = "millrace"

var millrace = millraceWith(millraceName)

// millraceWith is one server with more flags.
func millraceWith(name string, flags ...string) *peer {
	return &peer{name: name, start: func(ctx context.Context, in *instance) (err error) {
		if in.millrace, err = in.newMillrace(in.host, flags...); err != nil {
			return err
		}
		if err := in.millrace.Start(ctx); err != nil {
			return err
		}
		in.servers = append(in.servers, in.millrace.Process)
		return nil
	}}
}

// newMillrace returns a server, not yet started, for one of the instance's addresses.
func (in *instance) newMillrace(host string, flags ...string) (*server.Server, error) {
	binary, err := in.install(millraceName, server.Binary)
	if err != nil {
		return nil, err
	}
	version, err := exec.Command(binary, "version").Output()
	in.product = strings.TrimSpace(string(version))
	return &server.Server{
		Binary: binary, Host: host, Wrapper: pinned(in.serverCPU), Flags: flags,
		DataDir: filepath.Join(in.dir, host), LogPath: filepath.Join(in.dir, host+".log"),
	}, err
}
