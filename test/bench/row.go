package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/DataDog/sketches-go/ddsketch"

	"github.com/millrace/millrace/test/internal/process"
)

// A row is one piece of work, those that compete at it, and what Millrace must achieve.
type row struct {
	// name is for -rows, and title for the report.
	name, title string
	contenders  []contender
	targets     []target
}

func namesOf(rows []row) []string {
	names := make([]string, len(rows))
	for i, r := range rows {
		names[i] = r.name
	}
	return names
}

// A contender is a server and a way to do a row's work on it.
//
// Each round has a new server, unless that is a JVM or the contender has a prepare. Those are frozen between their turns.
type contender struct {
	// name is for -peers, targets and the report. The default is the peer's.
	name string
	peer *peer
	// prepare, if set, runs once before the first round: to write a backlog that all rounds read, say.
	prepare func(context.Context, *turn) error
	// run does the work within the turn's limit, and checks the outcome. It is also the warm-up, with a lower limit.
	run func(context.Context, *turn) (sample, error)
	// once asks for one round only, and cold for no warm-up.
	once, cold bool
}

func (c contender) label() string { return cmp.Or(c.name, c.peer.name) }

// A limit ends a run at whichever of its bounds comes first.
type limit struct {
	duration    time.Duration
	volumeBytes int64
}

// messages is how many bodies fill the volume.
func (l limit) messages(bodyBytes int) int64 { return l.volumeBytes/int64(bodyBytes) + 1 }

// scaled shrinks a size that a row fixes, as far as -volume is below that of a full run.
func (l limit) scaled(full int64) int64 {
	return max(int64(float64(full)*float64(l.volumeBytes)/fullVolumeBytes), 1)
}

// A turn is one call of a contender's prepare or run.
type turn struct {
	*instance
	limit
	// topic is a name that no other turn has, for a topic, a stream or a group. All have the same length.
	topic string
	// warmUp says that the sample will be thrown away.
	warmUp bool
}

// A figure is something measured. Its text, with the unit, heads a column of the report. A row may define more.
type figure string

const (
	rate       figure = "Messages a second"
	serverCPU  figure = "Server CPU for each, µs"
	serverBusy figure = "Server's core, %"
	// compilerBusy is the part of serverBusy that shows whether a JVM was warm.
	compilerBusy figure = "Compiling, %"
	loadBusy     figure = "Load's core, %"
	p50          figure = "p50, ms"
	p99          figure = "p99, ms"
	p999         figure = "p99.9, ms"
	// peakMemory is reported as the highest of all runs, and the others as medians.
	peakMemory figure = "Peak memory, MiB"
)

// A sample is what one run measured.
type sample struct {
	Figures map[figure]float64 `json:"figures"`
	// Note is a sentence for under the table.
	Note string `json:"note,omitempty"`
}

// check refuses what a division by zero gives, which the file of results could not hold.
func (s sample) check() error {
	for f, value := range s.Figures {
		if math.IsNaN(value) || math.IsInf(value, 0) {
			return fmt.Errorf("%q is %v", f, value)
		}
	}
	return nil
}

// setLatency takes the percentiles from a sketch of nanoseconds.
func (s sample) setLatency(nanos *ddsketch.DDSketch) {
	for f, quantile := range map[figure]float64{p50: 0.5, p99: 0.99, p999: 0.999} {
		if value, err := nanos.GetValueAtQuantile(quantile); err == nil { // It fails only when empty.
			s.Figures[f] = value / float64(time.Millisecond)
		}
	}
}

// timed runs work, which returns how many messages it handled, and gives the rate, the CPU and the memory.
// The load is this process, the commands that end meanwhile, and the instance's clients.
func (t *turn) timed(work func() (messages int64, err error)) (sample, error) {
	both := func() (server, load usage, err error) {
		server, serverErr := usageOf(pidsOf(t.servers)...)
		load, loadErr := usageOf(append(pidsOf(t.clients), os.Getpid())...)
		return server, load, errors.Join(serverErr, loadErr)
	}
	serverBefore, loadBefore, err := both()
	if err != nil {
		return sample{}, err
	}
	jit, err := compilersOf(t.servers...)
	if err != nil {
		return sample{}, err
	}
	compiled, began := jit.cpu(), time.Now()
	messages, err := work()
	seconds := time.Since(began).Seconds()
	if err != nil {
		return sample{}, err
	}
	if messages == 0 {
		return sample{}, errors.New("no message was handled")
	}
	server, load, err := both()
	s := sample{Figures: map[figure]float64{
		rate:       float64(messages) / seconds,
		serverCPU:  float64((server.cpu - serverBefore.cpu).Microseconds()) / float64(messages),
		serverBusy: 100 * (server.cpu - serverBefore.cpu).Seconds() / seconds,
		loadBusy:   100 * (load.cpu - loadBefore.cpu).Seconds() / seconds,
		peakMemory: mebibytes(server.peakRSSBytes),
	}}
	if len(jit) > 0 {
		s.Figures[compilerBusy] = 100 * (jit.cpu() - compiled).Seconds() / seconds
	}
	return s, err
}

func mebibytes(bytes uint64) float64 { return float64(bytes) / (1 << 20) }

func pidsOf(processes []*process.Process) []int {
	pids := make([]int, len(processes))
	for i, p := range processes {
		pids[i] = p.PID()
	}
	return pids
}
