// Package apache runs Apache RocketMQ from Maven, on one loopback address.
package apache

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/millrace/millrace/test/internal/maven"
	"github.com/millrace/millrace/test/internal/process"
	"github.com/millrace/millrace/test/internal/remoting"
	"github.com/millrace/millrace/test/internal/server"
)

// Version is the release that is run.
const Version = "5.5.1"

const startTimeout = 3 * time.Minute

// settings, for both programs, only say where to listen. The rest are defaults.
const settings = `bindAddress=%[1]s
brokerIP1=%[1]s
brokerIP2=%[1]s
namesrvAddr=%[1]s` + server.NameServerPort + `
brokerName=broker-a
`

//go:embed java
var sources embed.FS

// Install fetches RocketMQ and returns its class path. dir must not exist yet.
func Install(dir string) (string, error) {
	java, err := fs.Sub(sources, "java")
	if err != nil {
		return "", err
	}
	return maven.Build(dir, java,
		maven.Artifact{Group: "org.apache.rocketmq", Name: "rocketmq-broker", Version: Version},
		maven.Artifact{Group: "org.apache.rocketmq", Name: "rocketmq-namesrv", Version: Version})
}

// Server is a name server and a broker, on the same ports as Millrace.
type Server struct {
	Classpath string
	Host      string
	// Dir takes the store and the logs.
	Dir string
	// Settings are lines of key=value that depart from the defaults.
	Settings string
	// BrokerFlags go to the broker's JVM.
	BrokerFlags []string
	// Wrapper is a command, such as taskset, that both are run through.
	Wrapper []string

	NameServer, Broker *process.Process
}

// Start runs both programs and waits until the broker has registered.
func (s *Server) Start(ctx context.Context) (err error) {
	if err := os.WriteFile(s.settingsPath(), []byte(fmt.Sprintf(settings, s.Host)+s.Settings), 0o600); err != nil {
		return err
	}
	if s.NameServer, err = s.java("org.apache.rocketmq.namesrv.NamesrvStartup", "-Xmx128m", "-XX:TieredStopAtLevel=1"); err != nil {
		return err
	}
	if s.Broker, err = s.java("org.apache.rocketmq.broker.BrokerStartup", s.BrokerFlags...); err == nil {
		ctx, cancel := context.WithTimeout(ctx, startTimeout)
		defer cancel()
		err = s.Broker.Await(ctx, func() error {
			_, err := remoting.LookUp(s.Host+server.NameServerPort, "TBW102")
			return err
		})
	}
	if err != nil {
		s.NameServer.Kill()
	}
	return err
}

// Kill ends both programs.
func (s *Server) Kill() {
	s.Broker.Kill()
	s.NameServer.Kill()
}

func (s *Server) settingsPath() string { return filepath.Join(s.Dir, "rocketmq.properties") }

func (s *Server) java(mainClass string, flags ...string) (*process.Process, error) {
	line := append([]string{
		"java", "-cp", s.Classpath, "-Duser.home=" + s.Dir, "-Drocketmq.home.dir=" + s.Dir,
		"--add-opens=java.base/java.nio=ALL-UNNAMED", "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
		"--add-opens=java.base/jdk.internal.ref=ALL-UNNAMED",
	}, flags...)
	line = append(line, mainClass, "-c", s.settingsPath())
	return process.Start(process.Command(s.Wrapper, line...), filepath.Join(s.Dir, mainClass+".log"))
}
