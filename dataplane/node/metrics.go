package node

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/millrace/millrace/dataplane/replica/peer"
)

func raftDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("millrace_raft_"+name, help, labels, nil)
}

var (
	raftTerm     = raftDesc("term", "The Raft term, which each election raises.")
	raftApplied  = raftDesc("applied_index", "The last entry applied.")
	raftLeading  = raftDesc("is_leader", "1 on the leader.")
	raftLed      = raftDesc("has_leader", "1 while a leader is known.")
	raftDamaged  = raftDesc("damaged", "1 until damage on this member's disk is repaired.")
	raftVoters   = raftDesc("voters", "Members that vote.")
	raftLearners = raftDesc("learners", "Members that are catching up, and have no vote.")
	raftLag      = raftDesc("member_lag_entries", "On the leader: committed entries that a member lacks.", "member")
	raftActive   = raftDesc("member_active", "On the leader: 1 if a member was heard from lately.", "member")
)

// raftMetrics reads a member's view of its group at each scrape.
type raftMetrics struct{ view func() *peer.Info }

func (raftMetrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{raftTerm, raftApplied, raftLeading, raftLed, raftDamaged, raftVoters, raftLearners, raftLag, raftActive} {
		out <- desc
	}
}

func (m raftMetrics) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value uint64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	one := map[bool]uint64{true: 1}
	view := m.view()
	voters := len(view.Members.Voters())
	gauge(raftTerm, view.Term)
	gauge(raftApplied, view.Applied)
	gauge(raftLeading, one[view.Role == peer.Leader])
	gauge(raftLed, one[view.Leader.ID != 0])
	gauge(raftDamaged, one[view.Damage != ""])
	gauge(raftVoters, uint64(voters))
	gauge(raftLearners, uint64(len(view.Members)-voters))

	// Of two members with one name, the learner is the one that runs.
	byName := map[string]peer.Progress{}
	for _, p := range view.Progress {
		if !byName[p.Name].Learner {
			byName[p.Name] = p
		}
	}
	for name, p := range byName {
		gauge(raftLag, p.Lag, name)
		gauge(raftActive, one[p.Active], name)
	}
}
