package main

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/bench/load"
)

func TestJudge(t *testing.T) {
	run := func(rate int64, rssMiB uint64) measurement {
		return measurement{Result: load.Result{Confirmed: rate, Elapsed: time.Second}, peakRSSBytes: rssMiB << 20}
	}
	jetStream := series{jetStreamName, []measurement{run(100, 900), run(500, 900), run(90, 900)}}
	for name, test := range map[string]struct {
		runs []measurement
		miss string
	}{
		"at both targets":    {runs: []measurement{run(200, 256), run(10, 256), run(210, 256)}},
		"one fast run":       {runs: []measurement{run(199, 50), run(900, 50), run(150, 50)}, miss: "1.99x the rate"},
		"one run over limit": {runs: []measurement{run(900, 50), run(900, 257), run(900, 50)}, miss: "used 257 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			err := judge(io.Discard, targetWorkload, []series{jetStream, {millraceName, test.runs}})
			if test.miss == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, test.miss)
			}
		})
	}
}
