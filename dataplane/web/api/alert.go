package api

import "time"

// Alerts answers /api/v1/alerts.
type Alerts struct {
	Evaluation
	// Alerts are those that fire, and then those that recovered in the last day, each newest first.
	Alerts []Alert `json:"alerts"`
}

// Evaluation describes the last time that the rules were tested. It is empty before the first.
type Evaluation struct {
	Evaluated time.Time `json:"evaluated,omitzero"`
	// Evaluator is the shard that did it.
	Evaluator string `json:"evaluator,omitempty"`
	// Partial is true if it lacked data that was received, and so may have left alerts as they were.
	Partial       bool     `json:"partial"`
	MissingShards []string `json:"missingShards,omitempty"`
	// Problems name the rules and receivers that failed. Only administrators are shown them.
	Problems []string `json:"problems,omitempty"`
}

// The states of an Alert.
const (
	AlertFiring   = "firing"
	AlertResolved = "resolved"
)

// Alert is one rule at one level, for one domain or one of its machines.
type Alert struct {
	// ID is the same whenever the fields up to Measure are, on any shard.
	ID      string `json:"id"`
	Alert   string `json:"alert"`
	Level   string `json:"level"`
	Domain  string `json:"domain"`
	Machine string `json:"machine,omitempty"`

	Kind    string `json:"kind"`
	Type    string `json:"type,omitempty"`
	Name    string `json:"name,omitempty"`
	Measure string `json:"measure"`

	State string    `json:"state"`
	Since time.Time `json:"since"`
	Until time.Time `json:"until,omitzero"`
	// Summary says what made it fire.
	Summary string `json:"summary"`
	// Trace is the id of a tree that shows the trouble, if the report has one.
	Trace string `json:"trace,omitempty"`
}

// Notification is what a webhook is posted.
type Notification struct {
	Version int     `json:"version"`
	Alerts  []Alert `json:"alerts"`
}
