package analyzer

import "github.com/millrace/millrace/dataplane/monitor/tree"

// The types of the state report.
const (
	// StateTrees has the names "counted" and "late", at the time of each tree. The
	// duration is from a tree's end to its arrival.
	StateTrees = "trees"
	// StateClock has the reason as its name and the host name as its detail, at the time of
	// arrival. The duration is how far the tree's time was off.
	StateClock = "clock"
	// StateRefused has every other reason, and as its detail the domain, if one could be read.
	StateRefused = "refused"
)

// State accounts for every frame. The value is its size in bytes.
var State = &Analyzer{
	Name:    "state",
	Wants:   Frames,
	Keeps:   Durations | Values,
	Global:  true,
	Analyze: account,
}

var treesType, countedName, lateName = []byte(StateTrees), []byte("counted"), []byte("late")

func account(in *Input) {
	o := &in.Outcome
	e := in.Blank(o.Arrival, treesType, countedName)
	e.Count, e.Value = o.Frames, float64(o.Bytes)
	micros := func(millis int64) uint64 { return uint64(min(max(millis, 0), tree.MaxMicros/1000)) * 1000 }
	switch {
	case o.ClockError:
		e.Type, e.Name, e.Detail, e.Failures = []byte(StateClock), []byte(o.Refusal), in.Tree.Hostname, o.Frames
		e.Micros = micros(max(o.Arrival-o.Began, o.Began-o.Arrival))
	case o.Refusal != "":
		e.Type, e.Name, e.Detail, e.Failures = []byte(StateRefused), []byte(o.Refusal), in.Tree.Domain, o.Frames
		e.Untimed = true
	default:
		if e.UnixMilli, e.Micros = o.Began, micros(o.Arrival-o.Began); len(in.nodes) > 0 {
			e.Micros -= min(e.Micros, in.nodes[0].BelievedMicros())
		}
		if o.Late {
			e.Name = lateName
		}
	}
	in.Count(e)
}
