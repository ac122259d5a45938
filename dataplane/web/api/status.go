// Package api holds the JSON shapes of the HTTP API, for the server, the CLI and
// the operator alike.
package api

import "time"

// Status answers /api/v1/status. It needs no credentials, so it holds counts and
// never the name of a topic, a group or a domain.
type Status struct {
	Name string `json:"name"`
	// Role is "leader", "follower" or "candidate".
	Role    string `json:"role"`
	Leader  string `json:"leader"`
	Version string `json:"version"`
	// Format is the disk and peer format that is turned on, and HighestFormat the newest that this release can read.
	Format        int `json:"format"`
	HighestFormat int `json:"highestFormat"`
	// Ready is what /readyz reports.
	Ready   bool           `json:"ready"`
	Broker  *BrokerStatus  `json:"broker,omitempty"`
	Monitor *MonitorStatus `json:"monitor,omitempty"`
}

// BrokerStatus describes the messaging half.
type BrokerStatus struct {
	Name    string `json:"name"`
	Cluster string `json:"cluster"`
	// ClusterState is "joining", "active", "draining" or "removed". Only an active group takes sends.
	ClusterState string `json:"clusterState,omitempty"`
	Term         uint64 `json:"term"`
	AppliedIndex uint64 `json:"appliedIndex"`
	// Members is empty until the server has founded or joined a group.
	Members []Member `json:"members"`
	// Waiting says why the server is not yet a full member.
	Waiting string `json:"waiting,omitempty"`
	// Damaged is set until damage on its disk is repaired, and Removed once its group has dropped it.
	Damaged bool `json:"damaged,omitempty"`
	Removed bool `json:"removed,omitempty"`
	Topics  int  `json:"topics"`
	Groups  int  `json:"groups"`
	// Messages is how many are stored now.
	Messages int64 `json:"messages"`
	Disk     Disk  `json:"disk"`
}

// Member is one replica of the broker group.
type Member struct {
	Name string `json:"name"`
	// Address is the host:port of its peer port.
	Address string `json:"address"`
	// Role is a Status's role, or "learner".
	Role string `json:"role"`
	// State is "current", "behind", "repairing" or "silent", and "unknown" without word from a leader.
	State string `json:"state"`
	// Lag is how many committed entries it lacks, if that is known.
	Lag *uint64 `json:"lag,omitempty"`
	// HighestFormat is the newest that it can read, if that is known.
	HighestFormat int `json:"highestFormat,omitempty"`
}

// MonitorStatus describes the monitoring half.
type MonitorStatus struct {
	PeriodStart time.Time `json:"periodStart"`
	PeriodEnd   time.Time `json:"periodEnd"`
	// SealedStart is when the latest period began that is sealed.
	SealedStart time.Time `json:"sealedStart"`
	// LagBytes is how much of the telemetry log the analyzers have yet to read.
	LagBytes int64  `json:"lagBytes"`
	Trees    Trees  `json:"trees"`
	Disk     Disk   `json:"disk"`
	Traces   Traces `json:"traces"`
	Shard    Shard  `json:"shard,omitzero"`
}

// Shard is a monitor's part in its set.
type Shard struct {
	// Others are the shards that it asks.
	Others []string `json:"others,omitempty"`
	// Leaving is set if its configuration tells it to leave.
	Leaving bool `json:"leaving,omitempty"`
	// HandOver says what it is doing in order to leave, or waiting for.
	HandOver string `json:"handOver,omitempty"`
	// HandedOver is set once another shard has all its reports and traces.
	HandedOver bool `json:"handedOver,omitempty"`
}

// Traces says how far back trees can be found.
type Traces struct {
	// Oldest is when the oldest arrived.
	Oldest time.Time `json:"oldest,omitzero"`
	// DeletedEarly is true if the last to go went for lack of room, before their retention had passed.
	DeletedEarly bool `json:"deletedEarly"`
}

// Trees accounts for every frame analyzed since the data directory was made.
type Trees struct {
	Counted uint64 `json:"counted"`
	// Late is how many of the counted ones amended a sealed period.
	Late uint64 `json:"late"`
	// Refused holds the rest, by reason.
	Refused map[string]uint64 `json:"refused,omitempty"`
}

// Disk describes one half's room.
type Disk struct {
	UsedBytes int64 `json:"usedBytes"`
	FreeBytes int64 `json:"freeBytes"`
	// Refusing is true while new data is refused for lack of room.
	Refusing bool `json:"refusing"`
}

// Error is the body of every API answer whose status is not 200.
type Error struct {
	Error string `json:"error"`
}
