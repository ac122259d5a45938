package analyzer

// Transaction counts and times transactions by type and name.
var Transaction = &Analyzer{
	Name:    "transaction",
	Wants:   Transactions,
	Keeps:   Durations | Percentiles | Samples | Statuses,
	Analyze: byTypeAndName(Transactions),
}

// batchedStatus stands for the statuses that a batch does not carry.
var batchedStatus = []byte("(batched)")

func byTypeAndName(class Class) func(*Input) {
	return func(in *Input) {
		in.Each(class, func(_ int, n *Node) {
			e := in.Entry(n, n.Type, n.Name)
			if e.Label, e.Labelled = n.Status, e.Failures; e.Batch {
				e.Label = batchedStatus
			}
			in.Count(e)
		})
	}
}
