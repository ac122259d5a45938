package main

import (
	"bufio"
	"cmp"
	"context"
	"embed"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/millrace/millrace/test/bench/load"
	"github.com/millrace/millrace/test/internal/apache"
	"github.com/millrace/millrace/test/internal/maven"
	"github.com/millrace/millrace/test/internal/process"
	"github.com/millrace/millrace/test/internal/server"
)

const javaThreads, javaBodyBytes = 64, 1024

//go:embed java/Senders.java
var sendersSource embed.FS

var javaClientRow = func() row {
	client := new(javaClient)
	return row{
		name: "java-client", title: "RocketMQ's Java client, 1 KiB, 64 threads",
		contenders: []contender{{peer: millrace, run: client.run}, {peer: rocketMQ, run: client.run}, {peer: rocketMQFsync, run: client.run, once: true}},
		targets:    []target{{Figure: serverCPU, Against: rocketMQ.name, AtMost: 1.0 / 3}},
	}
}()

// javaClient is Senders.java. One JVM serves all contenders, so that all meet the same compiled code.
type javaClient struct {
	process *process.Process
	input   io.Writer
	output  *bufio.Reader
}

func (c *javaClient) run(ctx context.Context, t *turn) (sample, error) {
	if c.process != nil {
		return c.measure(ctx, t, t.messages(javaBodyBytes), t.duration)
	}
	// The first turn is a warm-up, which the client needs too.
	if err := c.start(t.bench); err != nil {
		return sample{}, err
	}
	jit, err := compilersOf(c.process)
	if err != nil {
		return sample{}, err
	}
	return sample{}, jit.borrow(t.serverCPU, t.loadCPU, func() error {
		_, err := c.measure(ctx, t, load.MaxSends, t.jvmWarmUp/2)
		return err
	})
}

func (c *javaClient) measure(ctx context.Context, t *turn, count int64, duration time.Duration) (sample, error) {
	defer context.AfterFunc(ctx, c.process.Kill)()
	route, err := t.createTopic(ctx, t.topic)
	if err != nil {
		return sample{}, err
	}
	if _, err := c.ask("open", t.host+server.NameServerPort, t.topic); err != nil {
		return sample{}, err
	}
	var result load.Result
	t.clients = []*process.Process{c.process}
	s, err := t.timed(func() (_ int64, err error) {
		result, err = c.send(count, duration)
		return result.Confirmed, err
	})
	t.clients = nil
	if _, closeErr := c.ask("close"); err != nil || closeErr != nil {
		return sample{}, fmt.Errorf("%w %s", cmp.Or(err, closeErr), refusals(result))
	}
	s.Note = refusals(result)
	return s, verify(&remotingSink{turn: t, route: route}, hasChecksum, result)
}

func hasChecksum(body []byte) bool {
	const at = javaBodyBytes - 4
	return len(body) == javaBodyBytes && binary.BigEndian.Uint32(body[at:]) == crc32.ChecksumIEEE(body[:at])
}

func (c *javaClient) start(b *bench) error {
	classpath, err := b.install("senders", func(dir string) (string, error) {
		sources, err := fs.Sub(sendersSource, "java")
		if err != nil {
			return "", err
		}
		return maven.Build(dir, sources, maven.Artifact{Group: "org.apache.rocketmq", Name: "rocketmq-client", Version: apache.Version})
	})
	if err != nil {
		return err
	}
	home, err := os.MkdirTemp(b.scratch, "senders-")
	if err != nil {
		return err
	}
	cmd := process.Command(pinned(b.loadCPU), "java", "-Xms1g", "-Xmx1g", "-XX:+AlwaysPreTouch", "-Duser.home="+home, "-cp", classpath, "Senders")
	if c.input, err = cmd.StdinPipe(); err != nil {
		return err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	c.output = bufio.NewReader(output)
	if c.process, err = process.Start(cmd, filepath.Join(home, "senders.log")); err != nil {
		return err
	}
	b.afterRow = append(b.afterRow, c.process.Kill, func() { c.process = nil })
	_, err = c.output.ReadString('\n')
	return err
}

func (c *javaClient) send(count int64, duration time.Duration) (result load.Result, err error) {
	answer, err := c.ask("send", javaThreads, javaBodyBytes, count, duration.Milliseconds())
	if err != nil {
		return result, err
	}
	if _, err := fmt.Sscan(answer, &result.Confirmed, &result.Refused); err != nil {
		return result, fmt.Errorf("the client said %q: %w", answer, err)
	}
	result.FirstRefusal = strings.TrimSpace(strings.TrimLeft(answer, "0123456789 "))
	return result, nil
}

func (c *javaClient) ask(words ...any) (answer string, err error) {
	if _, err = fmt.Fprintln(c.input, words...); err == nil {
		answer, err = c.output.ReadString('\n')
	}
	if err != nil {
		return "", fmt.Errorf("the Java client: %w\n%s", err, c.process.Tail())
	}
	return answer, nil
}
