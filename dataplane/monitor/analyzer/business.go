package analyzer

// Business adds up an application's own metrics by name. The detail is a metric's tags.
var Business = &Analyzer{
	Name:  "business",
	Wants: Metrics,
	Keeps: Values,
	Analyze: func(in *Input) {
		for _, m := range in.Tree.Metrics {
			e := in.Blank(m.UnixMilli, nil, m.Name)
			// A counter that goes down lowers the sum alone.
			e.Detail, e.Count = m.Tags, uint64(min(max(m.Count, 0), maxMetricCount))
			if isAmount(m.Sum) {
				e.Value = m.Sum
			}
			in.Count(e)
		}
	},
}

// maxMetricCount is the most that one record adds to a count: what JSON readers hold exactly.
const maxMetricCount = 1 << 53
