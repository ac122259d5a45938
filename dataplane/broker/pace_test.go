package broker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestARestNeverLetsTheSendersGetAhead(t *testing.T) {
	const turn = 300 * time.Microsecond
	require.Greater(t, new(pace).rest(turn, sharedPullBytes), turn)
	for inflow := 1e3; inflow < 1e10; inflow *= 3 {
		p := pace{inflow: inflow}
		if rest := p.rest(turn, sharedPullBytes); rest > 0 {
			require.Greater(t, sharedPullBytes/(turn+rest).Seconds(), 2*inflow)
		}
	}
}
