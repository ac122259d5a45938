package analyzer

// Top counts exceptions, whatever their status, to show which domains are in trouble.
var Top = &Analyzer{
	Name:   "top",
	Wants:  Errors,
	Keeps:  Samples,
	Global: true,
	Analyze: func(in *Input) {
		in.Each(Errors, func(_ int, n *Node) { in.Count(in.Entry(n, n.Type, n.Name)) })
	},
}
