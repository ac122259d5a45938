package e2e

import (
	"bufio"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// background runs a command of the client, and gives each line of its output to note. The
// result writes the rest of its input and waits for its end.
func (s story) background(note func(line string), args ...string) (finish func(input string)) {
	s.t.Helper()
	command := exec.CommandContext(s.t.Context(), "kubectl", s.kubectlArgs(append([]string{"exec", "--stdin", "client", "--", "/client"}, args...)...)...)
	command.Stderr = os.Stderr
	stdin, err := command.StdinPipe()
	require.NoError(s.t, err)
	stdout, err := command.StdoutPipe()
	require.NoError(s.t, err)
	require.NoError(s.t, command.Start())

	var reading sync.WaitGroup
	reading.Go(func() {
		lines := bufio.NewScanner(stdout)
		for lines.Buffer(nil, 1<<20); lines.Scan(); {
			note(lines.Text())
		}
	})
	return func(input string) {
		_, err := stdin.Write([]byte(input))
		require.NoError(s.t, errors.Join(err, stdin.Close()))
		reading.Wait()
		require.NoError(s.t, command.Wait())
	}
}

// traffic is a run of the official Go producer, and all that it has sent. A send that failed may have been stored or not.
type traffic struct {
	t                 *testing.T
	nameServer, topic string
	finish            func(string)

	mu     sync.Mutex
	sends  []send
	groups map[string]bool // by the address in the ids of confirmed sends
}

type send struct {
	body, failure string
	took          time.Duration
}

func (s story) nameServer(group string) string {
	return s.field(group, ".status.addresses.nameServerURL")
}

func (s story) produce(group, topic string) *traffic {
	tr := &traffic{t: s.t, nameServer: s.nameServer(group), topic: topic, groups: map[string]bool{}}
	tr.finish = s.background(tr.note, "stream", tr.nameServer, topic)
	s.awaitSends(tr)
	return tr
}

func (tr *traffic) stop() { tr.finish("") }

func (tr *traffic) note(line string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	outcome, rest, _ := strings.Cut(line, " ")
	switch body, detail, _ := strings.Cut(rest, " "); outcome {
	case "confirmed":
		_, duration, _ := strings.Cut(detail, " ")
		took, _ := time.ParseDuration(duration) // only for the log
		tr.sends, tr.groups[detail[:8]] = append(tr.sends, send{body: body, took: took}), true
	case "failed":
		tr.sends = append(tr.sends, send{body: body, failure: detail})
	}
}

func (tr *traffic) soFar() []send {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return slices.Clone(tr.sends)
}

func (tr *traffic) confirmedSoFar() (bodies []string) {
	for _, send := range tr.soFar() {
		if send.failure == "" {
			bodies = append(bodies, send.body)
		}
	}
	return bodies
}

// awaitSends waits for enough further confirmations to have gone round every queue.
func (s story) awaitSends(tr *traffic) {
	s.t.Helper()
	want := len(tr.confirmedSoFar()) + 20
	require.Eventually(s.t, func() bool { return len(tr.confirmedSoFar()) >= want }, patience, 50*time.Millisecond, "sends are confirmed")
}

func (s story) awaitBothGroups(tr *traffic) {
	s.t.Helper()
	s.eventually(func(t *assert.CollectT) {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		require.Len(t, tr.groups, 2, "both groups take sends")
	})
}

// during sees sends confirmed both before and after an action, and returns the errors of those that failed meanwhile.
func (s story) during(tr *traffic, action func()) (failures []string) {
	s.t.Helper()
	s.awaitSends(tr)
	before := len(tr.soFar())
	action()
	s.awaitSends(tr)
	sends, slowest := tr.soFar()[before:], time.Duration(0)
	for _, send := range sends {
		if slowest = max(slowest, send.took); send.failure != "" {
			failures = append(failures, send.failure)
		}
	}
	s.t.Logf("%d sends confirmed, the slowest in %s, and %d failed", len(sends)-len(failures), slowest.Round(time.Millisecond), len(failures))
	return failures
}

// consume starts the official Go consumer. The result waits until it has had all that was confirmed, and ends it.
func (s story) consume(tr *traffic, group string) (received func() map[string]int) {
	return s.receive(tr.nameServer, tr.topic, group, tr.confirmedSoFar)
}

func (s story) receive(nameServer, topic, group string, wanted func() []string) func() map[string]int {
	received := map[string]int{}
	finish := s.background(func(line string) {
		if body, ok := strings.CutPrefix(line, "received "); ok {
			received[body]++
		}
	}, "receive", nameServer, topic, group+"-"+s.id)
	return func() map[string]int {
		finish(strings.Join(wanted(), "\n"))
		return received
	}
}

// reread has a new consumer group find messages in a broker group's cluster.
func (s story) reread(tr *traffic, group string, wanted []string) {
	s.t.Helper()
	received := s.receive(s.nameServer(group), tr.topic, "reader-"+rand.Text()[:8], func() []string { return wanted })()
	require.Empty(s.t, slices.DeleteFunc(slices.Clone(wanted), func(body string) bool { return received[body] > 0 }), "confirmed, and lost")
}

// account requires that a consumer has had every confirmed message, and none that was never sent.
func (tr *traffic) account(received map[string]int) {
	var lost []string
	var failed, repeated int
	sends := tr.soFar()
	for _, send := range sends {
		if send.failure != "" {
			failed++
		} else if received[send.body] == 0 {
			lost = append(lost, send.body)
		}
		repeated += max(received[send.body]-1, 0)
		delete(received, send.body)
	}
	require.Empty(tr.t, lost, "confirmed, and lost")
	require.Empty(tr.t, received, "received, and never sent")
	tr.t.Logf("%d messages were confirmed and all received, with %d repeats; %d sends failed", len(sends)-failed, repeated, failed)
}
