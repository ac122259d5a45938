package peer

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCheckFormat(t *testing.T) {
	mixed := map[string]int{"new": 3, "old": 2, "silent": 0}
	require.NoError(t, CheckFormat(1, mixed))
	require.ErrorContains(t, CheckFormat(2, mixed), "because silent has not said what it reads: upgrade")
	require.ErrorContains(t, CheckFormat(3, mixed), "because old reads only up to 2, silent")
	require.ErrorContains(t, CheckFormat(-1, mixed), "at least 1")
	require.NoError(t, CheckFormat(2, map[string]int{"new": 3, "old": 2}))
}
