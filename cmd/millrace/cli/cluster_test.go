package cli_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/client/clienttest"
	"github.com/millrace/millrace/dataplane/config"
)

func TestCluster(t *testing.T) {
	t.Parallel()
	a := clienttest.StartGroup(t, 1, func(c *config.Config) { c.Broker.Name = "a" })[0]
	b := clienttest.StartGroup(t, 1, func(c *config.Config) { c.Broker.Name, c.Broker.Join = "b", []string{a.Peer} })[0]
	cluster := func(at *clienttest.Server, args ...string) outcome {
		return shell{t, at.Peer}.try("", append([]string{"cluster"}, args...)...)
	}
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		require.Regexp(t, `^GROUP +STATE +ADDRESS +NOTE\na +active +127\S+ *\nb +active +127\S+ *\n$`, cluster(a).stdout)
	}, time.Minute, 50*time.Millisecond)

	require.NoError(t, cluster(a, "pin", "t", "a,b", "--queues", "1").err)
	require.Regexp(t, `PINNED TOPIC +GROUPS +QUEUES\nt +a,b +1\n$`, cluster(b).stdout)
	for group, lines := range map[string]string{"a": "1\n2\n", "b": "3\n4\n"} {
		require.NoError(t, cluster(a, "pin", "t", group).err)
		shell{t, a.NameServer}.run(lines, "send", "t")
	}
	require.NoError(t, cluster(b, "unpin", "t").err)
	require.Contains(t, cluster(a, "-o", "json").stdout, `"pins": []`)

	require.NoError(t, cluster(a, "drain", "b").err)
	require.Contains(t, cluster(a).stdout, "left: 2 of topic t, which nobody consumes")
	require.ErrorContains(t, cluster(a, "remove", "b").err, "group b is not empty yet")
	read := shell{t, b.NameServer}.try("", "tail", "t", "--group", "g", "--from-beginning", "--count", "4")
	require.ElementsMatch(t, []string{"1", "2", "3", "4"}, strings.Fields(read.stdout))

	require.Contains(t, cluster(a, "drain", "b", "--wait").stdout, "Nothing is left in group b")
	require.NoError(t, cluster(a, "remove", "b").err)
	require.NotContains(t, cluster(a).stdout, "\nb ")
	require.ErrorContains(t, cluster(a, "drain", "typo").err, `has no group "typo"`)
	require.ErrorContains(t, shell{t, a.HTTP}.try("", "cluster").err, "is its peer port")
}
