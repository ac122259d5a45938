package cli_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/cmd/millrace/cli"
	"github.com/millrace/millrace/dataplane/client/clienttest"
)

type outcome struct {
	stdout, stderr string
	err            error
}

func execute(ctx context.Context, stdin io.Reader, args ...string) outcome {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := cli.New("1.2.3")
	cmd.SetArgs(args)
	cmd.SetIn(stdin)
	cmd.SetOut(&stdout)
	cmd.SetErr(&stderr)
	err := cmd.ExecuteContext(ctx)
	return outcome{stdout.String(), stderr.String(), err}
}

// shell runs commands against one port of a server.
type shell struct {
	t      *testing.T
	server string
}

func (s shell) try(stdin string, args ...string) outcome {
	return execute(s.t.Context(), strings.NewReader(stdin), append(args, "--server", s.server)...)
}

func (s shell) run(stdin string, args ...string) string {
	o := s.try(stdin, args...)
	require.NoError(s.t, o.err)
	return o.stdout
}

func newShell(t *testing.T) shell {
	t.Parallel()
	return shell{t, clienttest.Start(t).NameServer}
}

func seq(from, to int) string {
	var lines strings.Builder
	for i := from; i <= to; i++ {
		fmt.Fprintln(&lines, i)
	}
	return lines.String()
}

func TestLinesComeBackInOrder(t *testing.T) {
	sh := newShell(t)
	require.Empty(t, sh.run(seq(1, 20_000), "send", "t"))
	for _, body := range []string{"20001", "20002", "20003"} {
		sh.run("", "send", "t", body, "--tag", "x", "--key", "k")
	}
	require.Equal(t, seq(1, 20_003), sh.run("", "tail", "t", "--from-beginning", "--count", "20003"))
}

func TestInputAsUsersSaveIt(t *testing.T) {
	sh := newShell(t)
	for topic, input := range map[string]string{
		"plain":   "a\nb é\n",
		"windows": "\xEF\xBB\xBFa\r\n\r\nb é\r\n",
		"unended": "\n\na\n\nb é",
		"utf16":   "\xFF\xFEa\x00\r\x00\n\x00b\x00 \x00\xE9\x00",
	} {
		sh.run(input, "send", topic)
		sh.run("", "send", topic, "end")
		require.Equal(t, "a\nb é\nend\n", sh.run("", "tail", topic, "--from-beginning", "--count", "3"), topic)
	}
}

func TestLongLineIsNamed(t *testing.T) {
	sh := newShell(t)
	full := strings.Repeat("x", 4<<20)
	for _, excess := range []string{"x", "xxxx"} {
		err := sh.try(full+"\r\n\n"+full+excess+"\nnever\n", "send", "t").err
		require.EqualError(t, err, "line 3 is longer than the 4 MiB that a message can hold; the input up to line 1 is stored")
	}
}

func TestSlowPipeSendsEachLineAtOnce(t *testing.T) {
	sh := newShell(t)
	stdin, pipe := io.Pipe()
	defer pipe.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	ended := make(chan outcome)
	go func() { ended <- execute(ctx, stdin, "send", "t", "--server", sh.server) }()
	for _, line := range []string{"a\n", "b\n"} {
		_, err := io.WriteString(pipe, line)
		require.NoError(t, err)
		require.Equal(t, line, sh.run("", "tail", "t", "--group", "g", "--from-beginning", "--count", "1"))
	}
	interrupt()
	require.ErrorContains(t, (<-ended).err, "up to line 2 is stored")
}

func TestGroupCommitsExactlyWhatWasPrinted(t *testing.T) {
	sh := newShell(t)
	sh.run(seq(1, 100), "send", "t")
	require.Equal(t, seq(1, 3), sh.run("", "tail", "t", "--group", "g", "--from-beginning", "--count", "3"))
	require.Equal(t, seq(4, 10), sh.run("", "tail", "t", "--group", "g", "--count", "7"))
	require.Equal(t, seq(11, 11), sh.run("", "tail", "t", "--group", "g", "--from-beginning", "--count", "1"))
}

func TestServersRefusalIsShown(t *testing.T) {
	require.ErrorContains(t, newShell(t).try("a\n", "send", "no spaces").err, "no spaces")
}
