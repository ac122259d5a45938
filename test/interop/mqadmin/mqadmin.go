// Package mqadmin runs RocketMQ's own command-line tool, from rocketmq-tools.
package mqadmin

import (
	"bufio"
	"embed"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/millrace/millrace/test/internal/maven"
	"github.com/millrace/millrace/test/internal/process"
	"github.com/millrace/millrace/test/interop/java"
)

//go:embed *.java
var sources embed.FS

// Tool is a JVM that runs one command at a time. It is safe for concurrent use.
type Tool struct {
	*process.Process

	mu       sync.Mutex
	commands io.Writer
	answers  *bufio.Reader
}

// Start builds and runs the tool in dir, which must not exist yet.
func Start(dir string) (*Tool, error) {
	classpath, err := maven.Build(dir, sources, maven.Artifact{Group: "org.apache.rocketmq", Name: "rocketmq-tools", Version: java.Release5})
	if err != nil {
		return nil, err
	}
	cmd := exec.Command("java", "-cp", classpath, "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1",
		"-Duser.home="+dir, "-Drocketmq.home.dir="+dir, "-Djava.io.tmpdir="+dir, "Admin")
	commands, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	answers, output, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer output.Close()
	cmd.Stdout = output
	started, err := process.Start(cmd, filepath.Join(dir, "mqadmin.log"))
	if err != nil {
		return nil, errors.Join(err, answers.Close())
	}
	return &Tool{Process: started, commands: commands, answers: bufio.NewReader(answers)}, nil
}

// Run returns what a command printed. mqadmin reports a failure only by printing a stack trace.
func (t *Tool) Run(nameServer string, line ...string) (Output, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, writeErr := fmt.Fprintln(t.commands, strings.Join(line, "\t")+"\t-n\t"+nameServer)
	answer, readErr := t.answers.ReadString('\n')
	if err := errors.Join(writeErr, readErr); err != nil {
		return "", fmt.Errorf("mqadmin has ended: %w\n%s", err, t.Tail())
	}
	printed, err := base64.StdEncoding.DecodeString(answer)
	if err == nil && strings.Contains(string(printed), "\n\tat ") {
		err = fmt.Errorf("mqadmin %s has failed:\n%s", strings.Join(line, " "), printed)
	}
	return Output(printed), err
}

// Output is what a command printed.
type Output string

// Rows returns the words of each line whose first word is first.
func (o Output) Rows(first string) (rows [][]string) {
	for line := range strings.Lines(string(o)) {
		if words := strings.Fields(line); len(words) > 0 && words[0] == first {
			rows = append(rows, words)
		}
	}
	return rows
}

// Value returns what follows the colon in the first line that is "label: value".
func (o Output) Value(label string) string {
	for line := range strings.Lines(string(o)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == label {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
