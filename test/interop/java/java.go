// Package java offers the official Java client as an rmq.Client. The client runs
// in a JVM of its own, under the driver whose sources are in this directory.
package java

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/millrace/millrace/test/internal/maven"
	"github.com/millrace/millrace/test/internal/process"
	"github.com/millrace/millrace/test/internal/rmq"
)

// The releases of the client that the suites use.
const (
	Release5 = "5.5.1"
	Release4 = "4.9.8"
)

// BinaryHeaders is the JVM flag that makes the client send binary headers, not JSON.
const BinaryHeaders = "-Drocketmq.serialize.type=ROCKETMQ"

//go:embed *.java
var sources embed.FS

// Build compiles the driver against a release of the client, into the new
// directory dir, and returns its class path.
func Build(dir, version string) (string, error) {
	artifacts := []maven.Artifact{
		{Group: "org.apache.rocketmq", Name: "rocketmq-client", Version: version},
		{Group: "com.google.code.gson", Name: "gson", Version: "2.13.2"},
	}
	if version == Release4 { // 5.x has signing in the client itself
		artifacts = append(artifacts, maven.Artifact{Group: "org.apache.rocketmq", Name: "rocketmq-acl", Version: version})
	}
	return maven.Build(dir, sources, artifacts...)
}

// command and event are described in Driver.java.
type command struct {
	ID       int64               `json:"id"`
	Op       string              `json:"op"`
	Target   int64               `json:"target,omitzero"`
	Producer rmq.ProducerOptions `json:"producer,omitzero"`
	Consumer rmq.ConsumerOptions `json:"consumer,omitzero"`
	Mode     rmq.Mode            `json:"mode,omitzero"`
	Messages []rmq.Message       `json:"messages,omitzero"`
	Lookup   rmq.Lookup          `json:"lookup,omitzero"`
	Decision rmq.Decision        `json:"decision,omitzero"`
	Consumed bool                `json:"consumed,omitzero"`
}

type event struct {
	ID       int64          `json:"id"`
	Error    string         `json:"error"`
	Receipt  rmq.Receipt    `json:"receipt"`
	Found    []rmq.Delivery `json:"found"`
	Asked    bool           `json:"asked"`
	Target   int64          `json:"target"`
	Delivery *rmq.Delivery  `json:"delivery"`
}

// judge returns the verdict on a delivery.
type judge func(event) command

// JVM is a running driver. It is safe for concurrent use.
type JVM struct {
	process *process.Process
	lastID  atomic.Int64
	ended   chan struct{}
	err     error // Set before ended is closed.

	writing  sync.Mutex
	commands *json.Encoder

	mu        sync.Mutex
	calls     map[int64]chan<- event
	listeners map[int64]judge
}

// Start runs the driver. The client's logs and offset files go under home.
func Start(classpath, home string, flags ...string) (*JVM, error) {
	cmd := exec.Command("java", append(flags, "-cp", classpath,
		"-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1",
		"-Duser.home="+home, "-Djava.io.tmpdir="+home,
		fmt.Sprint("-Ddriver.timeoutMillis=", rmq.SendTimeout.Milliseconds()), "Driver")...)
	commands, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	events, output, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer output.Close()
	cmd.Stdout = output
	started, err := process.Start(cmd, filepath.Join(home, "driver.log"))
	if err != nil {
		return nil, errors.Join(err, events.Close())
	}
	j := &JVM{
		process: started, ended: make(chan struct{}), commands: json.NewEncoder(commands),
		calls: map[int64]chan<- event{}, listeners: map[int64]judge{},
	}
	go j.read(events)
	return j, nil
}

// Kill ends the JVM.
func (j *JVM) Kill() { j.process.Kill() }

// Producer implements rmq.Client.
func (j *JVM) Producer(options rmq.ProducerOptions) (rmq.Producer, error) {
	id := j.lastID.Add(1)
	_, err := j.call(command{ID: id, Op: "producer", Producer: options})
	return handle{j, id}, err
}

// Consumer implements rmq.Client.
func (j *JVM) Consumer(options rmq.ConsumerOptions, listener rmq.Listener) (rmq.Consumer, error) {
	id := j.listen(func(e event) command { return command{Consumed: listener(*e.Delivery)} })
	_, err := j.call(command{ID: id, Op: "consumer", Consumer: options})
	return handle{j, id}, err
}

// listen returns the id for a client whose deliveries go to listener.
func (j *JVM) listen(listener judge) int64 {
	id := j.lastID.Add(1)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.listeners[id] = listener
	return id
}

// handle names a producer or a consumer inside the JVM.
type handle struct {
	jvm *JVM
	id  int64
}

func (h handle) Send(mode rmq.Mode, messages ...rmq.Message) (rmq.Receipt, error) {
	outcome, err := h.call(command{Op: "send", Mode: mode, Messages: messages})
	return outcome.Receipt, err
}

func (h handle) call(c command) (event, error) {
	c.ID, c.Target = h.jvm.lastID.Add(1), h.id
	return h.jvm.call(c)
}

func (h handle) Close() error {
	_, err := h.call(command{Op: "close"})
	return err
}

func (j *JVM) call(c command) (event, error) {
	done := make(chan event, 1)
	j.mu.Lock()
	j.calls[c.ID] = done
	j.mu.Unlock()
	j.write(c)
	select {
	case outcome := <-done:
		if outcome.Error != "" {
			return event{}, errors.New(outcome.Error)
		}
		return outcome, nil
	case <-j.ended:
		return event{}, j.err
	}
}

func (j *JVM) write(c command) {
	j.writing.Lock()
	defer j.writing.Unlock()
	_ = j.commands.Encode(c) // Fails only once the JVM has ended, which read reports.
}

func (j *JVM) read(events io.ReadCloser) {
	defer close(j.ended)
	defer events.Close()
	for decoder := json.NewDecoder(events); ; {
		var e event
		if err := decoder.Decode(&e); err != nil {
			j.err = fmt.Errorf("the Java driver has ended: %w\n%s", err, j.process.Tail())
			return
		}
		j.mu.Lock()
		if e.Delivery == nil {
			j.calls[e.ID] <- e
			delete(j.calls, e.ID)
		} else {
			go j.deliver(j.listeners[e.Target], e)
		}
		j.mu.Unlock()
	}
}

func (j *JVM) deliver(listener judge, e event) {
	verdict := listener(e)
	verdict.ID, verdict.Op = e.ID, "verdict"
	j.write(verdict)
}
