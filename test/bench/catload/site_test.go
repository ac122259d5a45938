package catload

import (
	"testing"

	"github.com/stretchr/testify/require"
)

var site = Site{Domains: 20, Machines: 5, Names: 200, Shape: Request}

func TestARequestHasTenNodesInAbout700Bytes(t *testing.T) {
	traffic := NewTraffic(site)
	for turn := range traffic.Senders() {
		traffic.AppendBurst(nil, turn)
	}
	var nodes int64
	for n := range site.Domains {
		_, tally := traffic.Tally(n)
		nodes += tally["transaction"] + tally["event"]
	}
	require.Equal(t, 10*traffic.Frames, nodes)
	require.InDelta(t, 700, traffic.Bytes/traffic.Frames, 20)
}

func TestTheLoopCountsEveryNode(t *testing.T) {
	_, err := TimeLoop(site, 0)
	require.NoError(t, err)
}
