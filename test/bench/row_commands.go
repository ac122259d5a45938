package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/test/internal/process"
)

const (
	pipedBytes   = 200_000_000
	listedTopics = 40_000
	// One topic in consumedTopics has a group that lags.
	consumedTopics = 10
)

const (
	startTime      figure = "Start, ms"
	sendLines      figure = "send, lines a second"
	tailLines      figure = "tail, lines a second"
	tailGroupLines figure = "tail --group, lines a second"
	backupTime     figure = "backup, s"
	restoreTime    figure = "restore, s"
	inspectTime    figure = "inspect, s"
	slowestCommand figure = "Slowest query, ms"
)

var commandsRow = row{
	name: "commands", title: "The command line, with 200 MB of lines and then 40,000 topics",
	contenders: []contender{{peer: millrace, run: measureCommands, once: true, cold: true}},
	targets: []target{
		{Figure: startTime, AtMost: 50}, {Figure: sendLines, AtLeast: 200_000}, {Figure: tailLines, AtLeast: 200_000}, {Figure: slowestCommand, AtMost: 200},
	},
}

// queries each ask the HTTP API for a list, or for one of its rows.
const queries = "status;cluster;topics;topics --sort -sendRate;topics --search 123;topics show topic-0;groups;groups --sort -lagSeconds;groups show group-0;" +
	"groups reset group-0 --to earliest;messages key-0;messages --topic lines;messages delayed;clients;changes;dead-letters list group-0"

// shell runs commands on the load's core, until one fails.
type shell struct {
	*turn
	err error
}

// run returns the seconds that a command took.
func (s *shell) run(input io.Reader, output io.Writer, args ...string) float64 {
	var complaint bytes.Buffer
	cmd := process.Command(pinned(s.loadCPU), append([]string{s.millrace.Binary}, args...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = input, output, &complaint
	began := time.Now()
	if s.err == nil && cmd.Run() != nil {
		s.err = fmt.Errorf("millrace %s: %s", strings.Join(args, " "), &complaint)
	}
	return time.Since(began).Seconds()
}

func (s *shell) ask(input io.Reader, output io.Writer, line string) float64 {
	return s.run(input, output, append(strings.Fields(line), "--server", s.host)...)
}

func medianMillis(run func() float64) float64 {
	seconds := []float64{run(), run(), run()}
	slices.Sort(seconds)
	return 1000 * seconds[1]
}

func measureCommands(ctx context.Context, t *turn) (sample, error) {
	s, figures := &shell{turn: t}, map[figure]float64{}
	figures[startTime] = medianMillis(func() float64 { return s.run(nil, nil, "version") })
	s.pipe(figures)
	s.backUp(figures)
	if err := errors.Join(s.err, t.makeTopics(ctx, min(t.scaled(listedTopics), listedTopics))); err != nil {
		return sample{}, err
	}
	var slowest string
	for line := range strings.SplitSeq(queries, ";") {
		if took := medianMillis(func() float64 { return s.ask(nil, nil, line) }); took > figures[slowestCommand] {
			figures[slowestCommand], slowest = took, line
		}
	}
	return sample{Figures: figures, Note: fmt.Sprintf("The slowest query was `millrace %s`.", slowest)}, s.err
}

type byteCount int64

func (c *byteCount) Write(p []byte) (int, error) {
	*c += byteCount(len(p))
	return len(p), nil
}

func (s *shell) pipe(figures map[figure]float64) {
	text := append(bytes.TrimRight(events(int(s.scaled(pipedBytes))), "\n"), '\n')
	lines := bytes.Count(text, []byte("\n"))
	figures[sendLines] = float64(lines) / s.ask(bytes.NewReader(text), nil, "send lines")
	for f, flags := range map[figure]string{tailLines: "", tailGroupLines: "--group readers"} {
		var printed byteCount
		figures[f] = float64(lines) / s.ask(nil, &printed, fmt.Sprintf("tail lines --from-beginning --count %d %s", lines, flags))
		if s.err == nil && int(printed) != len(text) {
			s.err = fmt.Errorf("tail %s printed %d bytes of %d", flags, printed, len(text))
		}
	}
}

func (s *shell) backUp(figures map[figure]float64) {
	file, restored := filepath.Join(s.dir, "backup"), filepath.Join(s.dir, "restored")
	figures[backupTime] = s.run(nil, nil, "backup", file, "--server", s.host)
	figures[restoreTime] = s.run(nil, nil, "restore", file, "--data-dir", restored)
	figures[inspectTime] = s.run(nil, nil, "inspect", restored)
	s.err = errors.Join(s.err, os.RemoveAll(file), os.RemoveAll(restored))
}

func (in *instance) makeTopics(ctx context.Context, topics int64) error {
	var made atomic.Int64
	_, err := inParallel(128, func() (int, error) {
		i := made.Add(1) - 1
		if i >= topics {
			return 0, nil
		}
		err := in.post(ctx, fmt.Sprintf("topics/topic-%d/send?key=key-%[1]d", i), []byte("hello"), nil)
		if err == nil && i%consumedTopics == 0 {
			err = in.post(ctx, fmt.Sprintf("topics/topic-%d/pull?group=group-%[1]d", i), nil, nil)
		}
		return 1, err
	})
	return err
}
