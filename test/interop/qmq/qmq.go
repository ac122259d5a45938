// Package qmq runs QMQ's official Java client, under the driver in this directory.
// The client keeps one meta server for a whole process, so each server needs a JVM of its own.
package qmq

import (
	"embed"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"

	"github.com/millrace/millrace/test/internal/maven"
	"github.com/millrace/millrace/test/internal/process"
)

//go:embed *.java
var sources embed.FS

// Build compiles the driver into the new directory dir, and returns its class path.
func Build(dir string) (string, error) {
	return maven.Build(dir, sources, maven.Artifact{Group: "com.qunar.qmq", Name: "qmq", Version: "1.1.43"})
}

// Message is what an application sends. Consumers fail as many deliveries as its pair "failures"
// says, and with "retryMillis" ask for the next after that long.
type Message struct {
	Subject     string            `json:"subject"`
	ID          string            `json:"id"`
	Tags        []string          `json:"tags,omitempty"`
	Pairs       map[string]string `json:"pairs,omitempty"`
	DelayMillis int64             `json:"delayMillis"`
	MaxRetries  int               `json:"maxRetries"`
	Sync        bool              `json:"sync"`
}

// Consumer is a listener, or with Manual a loop that pulls and acks.
type Consumer struct {
	// Name is the source of its events, and part of its client id.
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Group   string `json:"group"`
	// Mode is "OR" or "AND".
	Mode      string   `json:"mode,omitempty"`
	Tags      []string `json:"tags,omitempty"`
	Broadcast bool     `json:"broadcast"`
	Manual    bool     `json:"manual"`
}

// The sources of the producer's events, which have only an id.
const (
	Sent   = "sent"
	Failed = "failed"
)

// Event is the outcome of a send, or a delivery.
type Event struct {
	Message
	Source   string `json:"source"`
	Times    int    `json:"times"`
	AtMillis int64  `json:"atMillis"`
}

// JVM is a running driver. It is safe for concurrent use.
type JVM struct {
	*process.Process

	writing  sync.Mutex
	commands *json.Encoder

	mu sync.Mutex
	// events are by source and id.
	events map[string]map[string][]Event
}

// Start runs the driver, with its log in dir.
func Start(classpath, dir, metaURL string) (*JVM, error) {
	cmd := exec.Command("java", "-cp", classpath, "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "Driver", metaURL)
	commands, inErr := cmd.StdinPipe()
	events, output, outErr := os.Pipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	defer output.Close()
	cmd.Stdout = output
	started, err := process.Start(cmd, filepath.Join(dir, "qmq-driver.log"))
	j := &JVM{Process: started, commands: json.NewEncoder(commands), events: map[string]map[string][]Event{}}
	go j.gather(events)
	return j, err
}

func (j *JVM) gather(events io.ReadCloser) {
	defer events.Close()
	for decoder := json.NewDecoder(events); ; {
		var e Event
		if decoder.Decode(&e) != nil {
			return
		}
		j.mu.Lock()
		if j.events[e.Source] == nil {
			j.events[e.Source] = map[string][]Event{}
		}
		j.events[e.Source][e.ID] = append(j.events[e.Source][e.ID], e)
		j.mu.Unlock()
	}
}

// Events returns, in order, what a source has said of a message.
func (j *JVM) Events(source, id string) []Event {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.events[source][id])
}

type command struct {
	Send    *Message  `json:"send,omitempty"`
	Consume *Consumer `json:"consume,omitempty"`
}

// Send begins a send, which ends in an event from Sent or Failed.
func (j *JVM) Send(m Message) error { return j.write(command{Send: &m}) }

// Consume starts a consumer, which registers in the background.
func (j *JVM) Consume(c Consumer) error { return j.write(command{Consume: &c}) }

func (j *JVM) write(c command) error {
	j.writing.Lock()
	defer j.writing.Unlock()
	return j.commands.Encode(c)
}

// Delivered reports whether a consumer has had a message with a pair.
func (j *JVM) Delivered(consumer, key, value string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, events := range j.events[consumer] {
		if events[0].Pairs[key] == value {
			return true
		}
	}
	return false
}
