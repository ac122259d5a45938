package api

import "time"

// Report answers /api/v1/reports/{analyzer}.
type Report struct {
	Analyzer string `json:"analyzer"`
	// Domain is empty in a report of all domains.
	Domain string `json:"domain"`
	Coverage
	// Rows are sorted by domain, type, name, peer, detail and machine.
	Rows []Row `json:"rows"`
}

// Coverage says what an answer includes.
type Coverage struct {
	// From and To are the range asked for, widened to whole stored reports. To is exclusive.
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Sealed is true once only late trees can still change the answer.
	Sealed bool `json:"sealed"`
	// Partial is true when the answer lacks data that was received; PartialReason says why.
	Partial       bool   `json:"partial"`
	PartialReason string `json:"partialReason,omitempty"`
	// MissingShards names the shards that did not answer.
	MissingShards []string `json:"missingShards,omitempty"`
}

// Row counts one thing. Each analyzer gives Type, Name, Peer and Detail their meaning.
type Row struct {
	// Domain is set in a report of all domains.
	Domain string `json:"domain,omitempty"`
	Type   string `json:"type"`
	Name   string `json:"name"`
	Peer   string `json:"peer,omitempty"`
	// Detail is set under by=detail, and Machine under by=machine.
	Detail   string `json:"detail,omitempty"`
	Machine  string `json:"machine,omitempty"`
	Count    uint64 `json:"count"`
	Failures uint64 `json:"failures"`
	// Slow is how many calls reached their threshold.
	Slow uint64 `json:"slow,omitempty"`
	// These are nil where the analyzer does not keep them.
	*Latency
	*Percentiles
	*Values
	// Statuses counts failures by status, and ThreadGroups problems by thread group.
	Statuses     map[string]uint64 `json:"statuses,omitempty"`
	ThreadGroups map[string]uint64 `json:"threadGroups,omitempty"`
	Samples      *Samples          `json:"samples,omitempty"`
	// Minutes is set under by=minute, and leaves out those with no count.
	Minutes []Minute `json:"minutes,omitempty"`
}

// Latency describes durations, in milliseconds.
type Latency struct {
	SumMs  float64 `json:"sumMs"`
	MinMs  float64 `json:"minMs"`
	MeanMs float64 `json:"meanMs"`
	MaxMs  float64 `json:"maxMs"`
}

// Percentiles describes the spread of durations, in milliseconds.
type Percentiles struct {
	StdMs   float64 `json:"stdMs"`
	P50Ms   float64 `json:"p50Ms"`
	P90Ms   float64 `json:"p90Ms"`
	P95Ms   float64 `json:"p95Ms"`
	P99Ms   float64 `json:"p99Ms"`
	P999Ms  float64 `json:"p999Ms"`
	P9999Ms float64 `json:"p9999Ms"`
	// Histogram is set under by=duration, and leaves out empty buckets.
	Histogram []Bucket `json:"histogram,omitempty"`
}

// Bucket counts the calls that took at most UpToMs, a power of two, and over half of that.
type Bucket struct {
	UpToMs uint64 `json:"upToMs"`
	Count  uint64 `json:"count"`
}

// Values describes numbers that are no durations.
type Values struct {
	Sum  float64 `json:"sum"`
	Min  float64 `json:"min"`
	Mean float64 `json:"mean"`
	Max  float64 `json:"max"`
}

// Samples are the message ids of trees that show a row's calls.
type Samples struct {
	Slowest string `json:"slowest,omitempty"`
	// Succeeded is the newest call that did not fail.
	Succeeded string `json:"succeeded,omitempty"`
	// Failed and Slow are the newest of their kind, newest first.
	Failed []string `json:"failed,omitempty"`
	Slow   []string `json:"slow,omitempty"`
}

// Minute is one minute of a Row.
type Minute struct {
	Start    time.Time `json:"start"`
	Count    uint64    `json:"count"`
	Failures uint64    `json:"failures"`
	Slow     uint64    `json:"slow,omitempty"`
	SumMs    float64   `json:"sumMs,omitempty"`
	MeanMs   float64   `json:"meanMs,omitempty"`
	MaxMs    float64   `json:"maxMs,omitempty"`
	// Sum belongs to the row's Values. Divided by Count, it is a heartbeat's reading.
	Sum float64 `json:"sum,omitempty"`
}

// Domains answers /api/v1/domains.
type Domains struct {
	Coverage
	// Domains are sorted by name.
	Domains []Domain `json:"domains"`
}

// Domain is an application that has sent trees.
type Domain struct {
	Name string `json:"name"`
	// Trees is how many were counted, and ClockErrors how many were refused for their time.
	Trees       uint64 `json:"trees"`
	ClockErrors uint64 `json:"clockErrors"`
	// Machines are the IPs that sent them, sorted.
	Machines []string `json:"machines"`
}
