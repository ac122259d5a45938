package broker_test

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/broker"
)

// Each sync finds the next large send waiting, so that the one before is applied and confirmed during it.
func TestOverlappingCommitsConfirmOnlyWhatIsSynced(t *testing.T) {
	for _, good := range []int{1, 2, 15, 16, 17, 40} {
		t.Run(fmt.Sprint(good, " syncs"), func(t *testing.T) {
			h := newHarnessWith(t, broker.Options{MaxDiskBytes: gib})
			done := make(confirmations, good+1)
			var bodies []string
			sendNext := func() error {
				defer h.Flush()
				bodies = append(bodies, numbered(len(bodies), 100*kib))
				return h.Send(sendOf("t", bodies[len(bodies)-1]), done, uint64(len(bodies)-1))
			}
			h.onLog(errorfs.OpFileSyncData, func() error {
				if len(bodies) > good {
					return syscall.EIO
				}
				return sendNext()
			})
			require.NoError(t, sendNext())

			for i := range good {
				c := receive(t, done)
				require.NoError(t, c.Refusal)
				require.EqualValues(t, i, c.ticket)
			}
			require.Error(t, receive(t, done).Refusal)
			h.cutPower()
			require.Equal(t, bodies[:good], h.read("t"))
		})
	}
}
