package node

import (
	"net"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
)

func TestTheManualListsEveryMetric(t *testing.T) {
	nameServer, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	disk, e, c := vfs.NewMem(), env.System(), config.Default()
	disk.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 1 << 30, AvailBytes: 1 << 30})
	e.FS, c.Ports, c.Advertise, c.Broker.Cutover.NameServers = disk, config.Ports{}, "127.0.0.1", []string{nameServer.Addr().String()}
	n, err := Start(e, c, "1.2.3")
	require.NoError(t, err)
	defer n.Close()
	defer nameServer.Close()

	families, err := n.registry.Gather()
	require.NoError(t, err)
	problems, err := promlint.NewWithMetricFamilies(families).Lint()
	require.NoError(t, err)
	require.Empty(t, problems)

	// A counter with labels is gathered only once it has counted, but it is always described.
	descriptions := make(chan *prometheus.Desc, 1000)
	n.registry.Describe(descriptions)
	close(descriptions)
	manual, err := os.ReadFile("../../docs/metrics.md")
	require.NoError(t, err)
	open, _, _ := strings.Cut(string(manual), "## Topics and groups")
	exists := map[string]bool{}
	for d := range descriptions {
		if m := regexp.MustCompile(`"(millrace_\w+)".*constLabels: \{(\w*).*variableLabels: \{(.*)}}`).FindStringSubmatch(d.String()); m != nil {
			labels := strings.Trim(m[2]+","+m[3], ",")
			require.NotRegexp(t, "topic|group|domain|client|user", labels, "/metrics is open to anybody")
			name := strings.TrimSuffix(m[1]+"{"+labels+"}", "{}")
			exists[name] = true
			require.Contains(t, open, "| `"+name+"` |")
		}
	}
	for _, row := range regexp.MustCompile("\\| `(millrace_.*?)` ").FindAllStringSubmatch(open, -1) {
		require.True(t, exists[row[1]], "the server has no %s", row[1])
	}
}
