package cli_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/cmd/millrace/bench"
	"github.com/millrace/millrace/cmd/millrace/cli"
	"github.com/millrace/millrace/dataplane/client"
)

// head takes some bytes, and then acts like a pipe whose reader has gone.
type head struct {
	strings.Builder
	left int
}

func (h *head) Write(p []byte) (int, error) {
	n, _ := h.Builder.Write(p[:min(len(p), h.left)])
	if h.left -= n; n < len(p) {
		return n, syscall.EPIPE
	}
	return n, nil
}

func TestWhatCannotBePrintedIsGivenBack(t *testing.T) {
	sh := newShell(t)
	sh.run(seq(1, 100), "send", "t")
	out := &head{left: len(seq(1, 40) + "4")}
	cmd := cli.New("1.2.3")
	cmd.SetArgs([]string{"tail", "t", "--group", "g", "--from-beginning", "--server", sh.server})
	cmd.SetOut(out)
	cmd.SetErr(io.Discard)
	require.NoError(t, cmd.ExecuteContext(t.Context()))
	require.Equal(t, seq(1, 40)+"4", out.String())
	require.ElementsMatch(t, strings.Fields(seq(41, 100)), strings.Fields(sh.run("", "tail", "t", "--group", "g", "--count", "60")))
}

func TestTailFilters(t *testing.T) {
	sh := newShell(t)
	for _, tag := range []string{"a", "b", "c"} {
		sh.run("", "send", "t", tag, "--tag", tag)
	}
	require.Equal(t, "a\nc\n", sh.run("", "tail", "t", "--from-beginning", "--count", "2", "--tag", "a", "--tag", "c"))
	require.Equal(t, "b\n", sh.run("", "tail", "t", "--from-beginning", "--count", "1", "--group", "g", "--where", "TAGS = 'b'"))
}

func TestDeadLettersAreListedAndSentAgain(t *testing.T) {
	sh := newShell(t)
	require.JSONEq(t, "[]", sh.run("", "dead-letters", "list", "g", "-o", "json"))
	sh.run("one\ntwo\x1b[2J\nthree\n", "send", "t")
	consumer, err := client.NewConsumer(t.Context(), client.Config{Server: sh.server}, client.ConsumerOptions{Topic: "t", Group: "g", FromStart: true, MaxAttempts: 1})
	require.NoError(t, err)
	defer consumer.Close()
	go func() {
		_ = consumer.Run(t.Context(), func(context.Context, *client.Delivery) error { return errors.New("no") })
	}()
	var letters []struct {
		ID, Topic string
		Body      []byte
	}
	require.Eventually(t, func() bool {
		return json.Unmarshal([]byte(sh.try("", "dead-letters", "list", "%DLQ%g", "-o", "json").stdout), &letters) == nil && len(letters) == 3
	}, time.Minute, 10*time.Millisecond)
	consumer.Close()
	require.Equal(t, "t", letters[0].Topic)
	require.Contains(t, sh.run("", "dead-letters", "list", "g"), `two\x1b[2J`)
	require.Contains(t, sh.try("", "dead-letters", "list", "g", "--count", "2").stderr, "there are more")

	require.ErrorContains(t, sh.try("", "dead-letters", "resend", "g").err, "either IDs or --all")
	o := sh.try("", "dead-letters", "resend", "g", letters[1].ID, "typo")
	require.Equal(t, "Sent again: 1\n", o.stdout)
	require.EqualError(t, o.err, "no such dead letter: typo")
	require.Equal(t, string(letters[1].Body)+"\n", sh.run("", "tail", "t", "--group", "g", "--count", "1"))
	require.Equal(t, "Sent again: 0\n", sh.run("", "dead-letters", "resend", "g", "--all", "--topic", "another"))
	require.Equal(t, "Sent again: 2\n", sh.run("", "dead-letters", "resend", "g", "--all"))
}

func TestBenchGetsBackWhatItSends(t *testing.T) {
	sh := newShell(t)
	run := func(args ...string) (result bench.Result) {
		require.NoError(t, json.Unmarshal([]byte(sh.run("", append(args, "bench", "-o", "json", "--count", "500")...)), &result))
		return result
	}
	both := run("--consumers", "3", "--delay", "10ms")
	require.EqualValues(t, 500, both.Confirmed.Messages)
	require.EqualValues(t, 500, both.Received.Messages)
	require.Positive(t, both.Received.Latency.MaxMs)

	require.Nil(t, run("--only", "send").Received)
	require.EqualValues(t, 500, run("--only", "consume").Received.Messages)
	require.ErrorContains(t, sh.try("", "bench", "--size", "5MiB").err, "--size")
	require.ErrorContains(t, sh.try("", "bench", "--only", "send", "--topic", "no spaces").err, "no spaces")
}
