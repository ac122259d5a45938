package cli_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

// runOnce starts a server on ports that the system chooses, which stops as soon as it is ready.
func runOnce(t *testing.T, file string, args ...string) outcome {
	dir := t.TempDir()
	path := filepath.Join(dir, "millrace.yaml")
	file += "\ndataDir: " + filepath.Join(dir, "data") + "\nports: {nameServer: 0, broker: 0, vip: 0, qmq: 0, cat: 0, http: 0, peer: 0}\n"
	require.NoError(t, os.WriteFile(path, []byte(file), 0o600))
	stopped, stop := context.WithCancel(t.Context())
	stop()
	return execute(stopped, nil, append([]string{"run", "--config", path}, args...)...)
}

func TestRunPrintsItsAddresses(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "data")
	o := runOnce(t, "", "--data-dir", dir)
	require.NoError(t, o.err)
	require.Regexp(t, `(?s)^Millrace 1.2.3 is ready.*name server +127.0.0.1:[1-9].*broker +127.0.0.1:[1-9].*CAT +127.0.0.1:[1-9].*http://127.0.0.1:[1-9].*Peers +127.0.0.1:[1-9]\d*\n$`, o.stdout)
	require.DirExists(t, filepath.Join(dir, "broker"))
}

func TestRunFlagsOverrideTheFile(t *testing.T) {
	const file = "listen: 0.0.0.0\nbroker: {retention: 1s}"
	require.ErrorContains(t, runOnce(t, file).err, "broker.retention is 1s")

	o := runOnce(t, file, "--retention", "72h", "--anonymous-reports", "a,b") // a flag counts even at its default
	require.NoError(t, o.err)
	require.Contains(t, o.stdout, "no topic is open")
	require.NotContains(t, o.stdout, "no report is open")

	o = runOnce(t, file, "--retention", "1h", "--anonymous-topics", "a", "--advertise", "mq.example.com")
	require.NoError(t, o.err)
	require.Regexp(t, `QMQ +http://mq.example.com:\d+/meta/address`, o.stdout)
	require.NotContains(t, o.stdout, "no topic is open")
	require.Contains(t, o.stdout, "no report is open")
}

func TestRunNamesMistakes(t *testing.T) {
	for want, args := range map[string][]string{
		`listen is "example.com"`:       {"--listen", "example.com"},
		`advertise is "a:1"`:            {"--advertise", "a:1"},
		`name is "a b"`:                 {"--name", "a b"},
		"monitor.period.duration is 7m": {"--period", "7m"},
		"at least the grace, 48h":       {"--period-grace", "48h"},
		"--http-port":                   {"--http-port", "65536"},
		"absent.yaml":                   {"--config", "absent.yaml"},
		"one argument too many":         {"extra"},
	} {
		require.ErrorContains(t, runOnce(t, "", args...).err, want)
	}
	require.ErrorContains(t, runOnce(t, "lisen: 0.0.0.0").err, `millrace.yaml: line 1: unknown key "lisen"`)
}

func TestRunNamesTheFlagOfAPortInUse(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	_, port, err := net.SplitHostPort(taken.Addr().String())
	require.NoError(t, err)
	for _, flag := range []string{"--namesrv-port", "--broker-port", "--vip-port", "--qmq-port", "--cat-port", "--http-port", "--peer-port"} {
		err := runOnce(t, "", flag, port).err
		require.ErrorContains(t, err, taken.Addr().String())
		require.ErrorContains(t, err, "another port with "+flag)
	}
}

func TestDemoKeepsAwayFromRealData(t *testing.T) {
	o := runOnce(t, "", "--demo") // whose file names a data directory
	require.NoError(t, o.err)
	dir := regexp.MustCompile(`data in (.*millrace-demo-.*)`).FindStringSubmatch(o.stdout)
	require.NotNil(t, dir, o.stdout)
	require.NoDirExists(t, dir[1])

	used, kept := t.TempDir(), filepath.Join(t.TempDir(), "demo")
	require.NoError(t, runOnce(t, "", "--data-dir", used).err)
	require.ErrorContains(t, runOnce(t, "", "--demo", "--data-dir", used).err, "not the demo's")
	for range 2 {
		require.NoError(t, runOnce(t, "", "--demo", "--data-dir", kept).err)
		require.DirExists(t, filepath.Join(kept, "broker"))
	}
	require.ErrorContains(t, runOnce(t, "", "--demo", "--join", "127.0.18.250").err, "a server of its own")
}
