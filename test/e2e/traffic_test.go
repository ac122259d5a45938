package e2e

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// ledger is all that was sent to a topic. A send that failed may have been stored or not.
type ledger struct {
	topic             string
	confirmed, failed []string
	producers         int
}

// traffic is one run of the official Go producer.
type traffic struct {
	cluster

	mu sync.Mutex
	// byBroker counts confirmed sends by the address in their ids, in hex.
	byBroker map[string]int
	errors   []string
	slowest  time.Duration
}

// under runs action while a producer sends, and sees sends confirmed both before and after it.
func (s *story) under(l *ledger, action func(*traffic)) *traffic {
	s.t.Helper()
	l.producers++
	command := exec.CommandContext(s.t.Context(), "kubectl",
		s.kubectlArgs("exec", "--stdin", "client", "--", "/client", "stream", s.nameServer(), l.topic, fmt.Sprint("p", l.producers))...)
	command.Stderr = os.Stderr
	stop, err := command.StdinPipe()
	require.NoError(s.t, err)
	outcomes, err := command.StdoutPipe()
	require.NoError(s.t, err)
	require.NoError(s.t, command.Start())

	tr := &traffic{cluster: s.cluster, byBroker: map[string]int{}}
	var reading sync.WaitGroup
	reading.Go(func() {
		for lines := bufio.NewScanner(outcomes); lines.Scan(); {
			tr.note(l, lines.Text())
		}
	})
	tr.awaitSends()
	action(tr)
	tr.awaitSends()
	require.NoError(s.t, stop.Close())
	reading.Wait()
	require.NoError(s.t, command.Wait())
	s.t.Logf("%d sends confirmed, the slowest in %s, and %d failed", tr.confirmed(), tr.slowest.Round(time.Millisecond), len(tr.errors))
	if len(tr.errors) > 0 {
		s.t.Log("the first with", tr.errors[0])
	}
	return tr
}

func (tr *traffic) note(l *ledger, line string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	outcome, rest, _ := strings.Cut(line, " ")
	switch body, detail, _ := strings.Cut(rest, " "); outcome {
	case "confirmed":
		l.confirmed = append(l.confirmed, body)
		tr.byBroker[detail[:8]]++
		_, duration, _ := strings.Cut(detail, " ")
		took, err := time.ParseDuration(duration)
		assert.NoError(tr.t, err)
		tr.slowest = max(tr.slowest, took)
	case "failed":
		l.failed, tr.errors = append(l.failed, body), append(tr.errors, detail)
	}
}

func (tr *traffic) confirmed() (n int) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for _, count := range tr.byBroker {
		n += count
	}
	return n
}

// awaitSends waits for enough further confirmations to have gone round every queue.
func (tr *traffic) awaitSends() {
	tr.t.Helper()
	want := tr.confirmed() + 40
	tr.eventually(func(t *assert.CollectT) { require.GreaterOrEqual(t, tr.confirmed(), want) })
}

// account has a consumer group receive every confirmed message, and none that was never sent.
func (s *story) account(l *ledger, group string) {
	s.t.Helper()
	sent := slices.Sorted(slices.Values(slices.Concat(l.confirmed, l.failed)))
	received := map[string]bool{}
	for line := range strings.SplitSeq(s.must(s.client(strings.Join(l.confirmed, "\n"), "receive", s.nameServer(), l.topic, group)), "\n") {
		if body, ok := strings.CutPrefix(line, "received "); ok {
			_, known := slices.BinarySearch(sent, body)
			require.True(s.t, known, "%q was never sent", body)
			received[body] = true
		}
	}
	require.Empty(s.t, slices.DeleteFunc(slices.Clone(l.confirmed), func(body string) bool { return received[body] }), "confirmed, and lost")
}
