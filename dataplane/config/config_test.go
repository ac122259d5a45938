package config_test

import (
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
)

func load(text string) (config.Config, error) {
	c := config.Default()
	if err := c.Read(strings.NewReader(text)); err != nil {
		return c, err
	}
	return c, c.Validate()
}

func TestAFileAsPeopleSaveIt(t *testing.T) {
	want := config.Default()
	want.Name, want.DataDir, want.Listen, want.Advertise = "orders-0", "/var/lib/millrace", "0.0.0.0", "orders.example"
	want.Ports.HTTP, want.Broker.Retention, want.Broker.MaxDisk = 8081, 24*time.Hour, 3<<29
	want.Monitor.Enabled, want.Monitor.Period.Duration, want.Monitor.ExcludeDomains = false, 15*time.Minute, []string{"test-*"}
	want.Access.Anonymous = config.Anonymous{Topics: []string{"orders-*"}, Networks: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}}

	sample, err := os.ReadFile("testdata/millrace.yaml")
	require.NoError(t, err)
	clean := string(sample)
	for name, text := range map[string]string{
		"clean":       clean,
		"CRLF":        strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":         "\ufeff" + clean,
		"UTF-16":      "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"blank lines": strings.ReplaceAll(clean, "\n", "  \n\n"),
		"markers":     "---\n" + clean + "---\n",
	} {
		got, err := load(text)
		require.NoError(t, err, name)
		require.Equal(t, want, got, name)
	}
}

func TestAnEmptyFileKeepsTheDefaults(t *testing.T) {
	for _, text := range []string{"", "# nothing\n", "---\n", "broker:\nports:\n"} {
		got, err := load(text)
		require.NoError(t, err, text)
		require.Equal(t, config.Default(), got, text)
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]config.Bytes{"50Gi": 50 << 30, "500MB": 500e6, "1 gib": 1 << 30, "67108864": 64 << 20} {
		got, err := load("broker: {maxDisk: " + text + "}")
		require.NoError(t, err)
		require.Equal(t, want, got.Broker.MaxDisk)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"name: a\nDataDir: d":                             `line 2: unknown key "DataDir"`,
		"name: a\nname: b":                                "already defined",
		"name: a\n---\nname: b":                           "a second document",
		"name: a\n---\n---\nname: b":                      "a second document",
		"name: a b":                                       `name is "a b"`,
		"dataDir: ''":                                     "dataDir is empty",
		"listen: 0.0.0.0:9876":                            "without a port",
		"advertise: host:10911":                           "without a port",
		"advertise: 0.0.0.0":                              "that clients can dial",
		"ports: {http: 65536}":                            "line 1",
		"broker: {retention: 3d}":                         "a duration such as",
		"broker: {retention: 3600}":                       "a duration such as",
		"broker: {retention: 59s}":                        "at least 1m",
		"broker: {maxDisk: -1}":                           "not a size",
		"broker: {maxDisk: 9Ei}":                          "not a size",
		"broker:\n  maxDisk: 1,5Gi":                       "not a size",
		"monitor: {period: {duration: 7m}}":               "divide a day",
		"monitor: {period: {grace: 25h}}":                 "at least the grace",
		"monitor: {period: {timeZone: CST+8}}":            "an IANA name",
		"monitor: {analyzers: [events]}":                  "choose from transaction, event",
		"monitor: {tasks: 65}":                            "1 to 64",
		"monitor: {thresholds: [{url: 500us}]}":           "whole milliseconds",
		"monitor: {retention: {traces: 0s}}":              "above zero",
		"access: {anonymous: {networks: [10.0.0.1]}}":     "10.0.0.1",
		"{broker: {enabled: no}, monitor: {enabled: no}}": "both false",
	} {
		t.Run(text, func(t *testing.T) {
			_, err := load(text)
			require.ErrorContains(t, err, want)
		})
	}
}
