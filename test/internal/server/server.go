// Package server runs the millrace binary and reads its HTTP API.
package server

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/millrace/millrace/test/internal/process"
)

// The default ports, in the form that is appended to a host.
const (
	NameServerPort = ":9876"
	BrokerPort     = ":10911"
	VIPPort        = ":10909"
	QMQPort        = ":20881"
	CATPort        = ":2280"
	HTTPPort       = ":8080"
	PeerPort       = ":7700"
)

const startTimeout = time.Minute

// Binary returns the program that MILLRACE_BIN names, or else builds the
// checkout's own into dir.
func Binary(dir string) (string, error) {
	if path := os.Getenv("MILLRACE_BIN"); path != "" {
		return filepath.Abs(path)
	}
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the test module: %w", err)
	}
	path := filepath.Join(dir, "millrace")
	build := exec.Command("go", "build", "-o", path, "./cmd/millrace")
	build.Dir = filepath.Dir(filepath.Dir(strings.TrimSpace(string(goMod))))
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	return path, process.Run(build)
}

// Server is one `millrace run`. It can be started again after Stop or Kill, but
// not while another goroutine uses it.
type Server struct {
	Binary  string
	Host    string
	DataDir string
	LogPath string
	// Flags are added to the command line.
	Flags []string
	// Wrapper is a command, such as taskset, that the server is run through.
	Wrapper []string

	// Process is the latest start.
	*process.Process
}

// Command returns the command that Start runs.
func (s *Server) Command() *exec.Cmd {
	line := []string{s.Binary, "run", "--data-dir", s.DataDir, "--listen", s.Host}
	return process.Command(s.Wrapper, append(line, s.Flags...)...)
}

// Launch runs the server and does not wait, since a member of a group is not ready without its peers.
func (s *Server) Launch() (err error) {
	s.Process, err = process.Start(s.Command(), s.LogPath)
	return err
}

// Start runs the server and waits until it is ready.
func (s *Server) Start(ctx context.Context) error {
	if err := s.Launch(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return s.Await(ctx, s.API().Ready)
}

// API returns a client of the server's HTTP port.
func (s *Server) API() API { return API{URL: "http://" + s.Host + HTTPPort} }
