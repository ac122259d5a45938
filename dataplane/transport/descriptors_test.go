package transport

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFloodedPortsLeaveDescriptorsToOthers(t *testing.T) {
	var held [4]int64
	var taken int64
	for port := range held {
		for mayTake(held[port], taken, 20_000) {
			held[port]++
			taken++
		}
	}
	require.Equal(t, [...]int64{11_250, 2813, 703, 176}, held)
}
