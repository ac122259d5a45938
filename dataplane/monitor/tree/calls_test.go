package tree

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/require"
)

func node(kind Kind, parent int32, typ, name, status, data string, micros int64) Node {
	return Node{Kind: kind, Parent: parent, Type: []byte(typ), Name: []byte(name), Status: []byte(status), Data: []byte(data), Micros: micros}
}

func TestCalls(t *testing.T) {
	root := func(status, data string) Node { return node(Transaction, NoParent, "URL", "/", status, data, 7) }
	event := func(data string) Node { return node(Event, NoParent, "a", "b", "0", data, 0) }
	next := func(parent int32) Node { return node(Event, parent, "RemoteCall", "Next", "0", "id", 0) }
	type durations = map[uint64]uint64
	for name, test := range map[string]struct {
		nodes                   []Node
		count, failures, micros uint64
		durations               durations
	}{
		"success":             {[]Node{root("0", "")}, 1, 0, 7, durations{7: 1}},
		"an empty status":     {[]Node{root("", "")}, 1, 1, 7, durations{7: 1}},
		"a negative duration": {[]Node{node(Transaction, NoParent, "", "", "0", "", -5)}, 1, 0, 0, durations{0: 1}},
		"a Java batch":        {[]Node{root("0", "@3;1;47;1,1|20,2;")}, 3, 1, 47_000, durations{1000: 1, 20_000: 2}},
		"a C batch":           {[]Node{root("0", "@2;0;41;20,2")}, 2, 0, 41_000, durations{20_000: 2}},
		"no histogram":        {[]Node{root("0", "@4;0;100;;")}, 4, 0, 100_000, durations{25_000: 4}},
		"a racy batch":        {[]Node{root("0", "@2;3;40;20,3")}, 2, 2, 40_000, durations{20_000: 2}},
		"an empty batch":      {[]Node{root("0", "@0;0;0;;")}, 0, 0, 0, durations{}},
		"an event batch":      {[]Node{event("@91;2")}, 91, 2, 0, durations{0: 91}},
		"a user's @":          {[]Node{root("0", "@alice;1;2")}, 1, 0, 7, durations{7: 1}},
		"a user's numbers":    {[]Node{event("@5;1;x")}, 1, 0, 0, durations{0: 1}},
		"an early part":       {[]Node{root("0", ""), next(0)}, 0, 0, 0, durations{}},
		"a grandchild's Next": {[]Node{root("0", ""), node(Transaction, 0, "", "", "0", "", 0), next(1)}, 1, 0, 7, durations{7: 1}},
		"the last part": {
			[]Node{root("-1", ""), node(Event, 0, "TruncatedTransaction", "TotalDuration", "0", "900", 0)}, 1, 1, 900, durations{900: 1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			tree := &Tree{Nodes: test.nodes}
			tree.MarkContinued()
			calls := tree.Calls(0)
			require.Equal(t, []uint64{test.count, test.failures, test.micros}, []uint64{calls.Count, calls.Failures, calls.Micros})
			require.Equal(t, test.durations, maps.Collect(calls.Durations()))
		})
	}
}

func FuzzBatch(f *testing.F) {
	f.Add("@3;1;47;1,1|20,2;")
	f.Add("@4294967296;0;999999999999999;999999999999999,7|,|x")
	f.Fuzz(func(t *testing.T, data string) {
		calls := (&Tree{Nodes: []Node{node(Transaction, NoParent, "", "", "0", data, 1)}}).Calls(0)
		var total uint64
		for micros, count := range calls.Durations() {
			require.LessOrEqual(t, micros, uint64(MaxMicros))
			total += count
		}
		require.Equal(t, calls.Count, total)
		require.LessOrEqual(t, calls.Failures, calls.Count)
	})
}
