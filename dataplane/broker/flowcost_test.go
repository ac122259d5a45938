package broker

import (
	"fmt"
	"testing"
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
)

// BenchmarkFlowOfASend is all that metering adds to one send, in commits of 500, when
// neighbouring sends are alike and when none are.
func BenchmarkFlowOfASend(b *testing.B) {
	for _, topics := range []int{1, 100} {
		b.Run(fmt.Sprint(topics, " topics"), func(b *testing.B) {
			outcomes := make([]store.Outcome, 500)
			records := make([]store.Record, len(outcomes))
			for i := range records {
				records[i] = &store.Send{Topic: fmt.Append(nil, "orders-", i%topics), Producer: []byte("checkout"), Messages: make([]store.Message, 1)}
			}
			var meter flowMeter
			var sends sendRuns
			meter.on.Store(true)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if sends.note(records[i], i); i == len(records)-1 {
					meter.sent(&sends, outcomes, time.Millisecond)
					sends.reset()
					i = -1
				}
			}
		})
	}
}
