package api

import "time"

// Report answers /api/v1/reports/{analyzer}.
type Report struct {
	Analyzer string `json:"analyzer"`
	Domain   string `json:"domain"`
	// From and To bound what Rows cover: the range asked for, widened to whole
	// stored reports. To is exclusive.
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Sealed is true once only late trees can still change the answer.
	Sealed bool `json:"sealed"`
	// Partial is true when Rows lack data that was received; PartialReason says why.
	Partial       bool   `json:"partial"`
	PartialReason string `json:"partialReason,omitempty"`
	// Rows are sorted by type, name and machine.
	Rows []Row `json:"rows"`
}

// Row counts the transactions or events of one name.
type Row struct {
	Type string `json:"type"`
	Name string `json:"name"`
	// Machine is set under by=machine.
	Machine  string `json:"machine,omitempty"`
	Count    uint64 `json:"count"`
	Failures uint64 `json:"failures"`
	// Latency is nil in event rows.
	*Latency
	// Minutes is set under by=minute, and leaves out those with no count.
	Minutes []Minute `json:"minutes,omitempty"`
}

// Latency describes durations, in milliseconds.
type Latency struct {
	SumMs  float64 `json:"sumMs"`
	MinMs  float64 `json:"minMs"`
	MeanMs float64 `json:"meanMs"`
	MaxMs  float64 `json:"maxMs"`
	P50Ms  float64 `json:"p50Ms"`
	P90Ms  float64 `json:"p90Ms"`
	P95Ms  float64 `json:"p95Ms"`
	P99Ms  float64 `json:"p99Ms"`
	P999Ms float64 `json:"p999Ms"`
}

// Minute is one minute of a Row.
type Minute struct {
	Start    time.Time `json:"start"`
	Count    uint64    `json:"count"`
	Failures uint64    `json:"failures"`
	SumMs    float64   `json:"sumMs,omitempty"`
}
