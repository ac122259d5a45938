package analyzer

// Event counts events by type and name.
var Event = &Analyzer{
	Name:    "event",
	Wants:   Events,
	Keeps:   Samples | Statuses,
	Analyze: byTypeAndName(Events),
}
