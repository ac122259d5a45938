package node_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/client/clienttest"
	"github.com/millrace/millrace/dataplane/node"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

func TestAFormatThatIsTooNewIsRefusedByName(t *testing.T) {
	e, c := setUp()
	n := start(t, e, c)
	c.Format = peer.HighestFormat + 1
	require.ErrorContains(t, n.Reload(c), c.Name+" reads only up to")
	_, err := node.Start(e, c, "test")
	require.ErrorContains(t, err, c.Name+" reads only up to")
}

func TestMembersTellEachOtherTheirFormats(t *testing.T) {
	t.Parallel()
	group := clienttest.StartGroup(t, 3)
	status := statusOf(t, group[leaderOf(t, group)])
	require.Equal(t, peer.FirstFormat, status.Format)
	require.Len(t, status.Broker.Members, 3)
	for _, m := range status.Broker.Members {
		require.Equal(t, peer.HighestFormat, m.HighestFormat, m.Name)
	}
}
