package node

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/web/api"
)

const (
	// Only the leader knows each member's lag. Anybody may ask for a status, so a follower
	// asks the leader at most once in progressAge, and waits at most progressTimeout.
	progressAge     = 200 * time.Millisecond
	progressTimeout = 300 * time.Millisecond
)

// ready never blocks.
func (n *Node) ready() bool {
	if n.broker == nil {
		return !n.stopping.Load() && n.shards.TakesTrees()
	}
	return !n.stopping.Load() && n.rocketmq.Ready() && n.qmq.Ready() && !n.broker.Seat().Status().Removed
}

// status is served only between the end of Start and the closing of the broker.
func (n *Node) status() api.Status {
	status := api.Status{Name: n.config.Name, Role: string(peer.Leader), Leader: n.config.Name, Version: n.version, Ready: n.ready()}
	status.Format, status.HighestFormat = int(n.format.Load()), peer.HighestFormat
	if n.broker != nil {
		b := n.broker.Status()
		status.Role, status.Leader = string(b.Role), b.Leader.Name
		status.Broker = &api.BrokerStatus{
			Name: n.config.Broker.Name, Cluster: n.config.Broker.Cluster, ClusterState: b.ClusterState, Term: b.Term, AppliedIndex: b.Applied,
			Members: DescribeMembers(b.Info, n.progress(b.Info)), Waiting: b.Waiting, Damaged: b.Damage != "", Removed: b.Removed,
			Topics: b.Topics, Groups: b.Groups, Messages: b.Messages,
			Disk: api.Disk{UsedBytes: b.UsedBytes, FreeBytes: b.FreeBytes, Refusing: b.Refusing},
		}
	}
	if n.monitor != nil {
		status.Monitor = new(n.monitor.Status())
		status.Monitor.Shard = n.shards.Status()
	}
	return status
}

// leaderView is the leader's last answer to a follower.
type leaderView struct {
	mu      sync.Mutex
	info    peer.Info
	askedAt time.Time
}

func (n *Node) progress(own *peer.Info) []peer.Progress {
	if own.Role == peer.Leader || own.Leader.ID == 0 || n.peers == nil {
		return own.Progress
	}
	v := &n.leaderView
	v.mu.Lock()
	defer v.mu.Unlock()
	if time.Since(v.askedAt) > progressAge {
		ctx, cancel := context.WithTimeout(context.Background(), progressTimeout)
		defer cancel()
		v.info, _ = n.peers.Peer(own.Leader.Address).Info(ctx) // without an answer, the lag is unknown
		v.askedAt = time.Now()
	}
	return v.info.Progress
}

// DescribeMembers lists the members in a view, with what the leader knows of each.
func DescribeMembers(view *peer.Info, progress []peer.Progress) []api.Member {
	members := make([]api.Member, 0, len(view.Members))
	for _, m := range view.Members {
		member := api.Member{Name: m.Name, Address: m.Address, Role: string(peer.Follower), State: "unknown"}
		switch {
		case m.ID == view.Leader.ID:
			member.Role = string(peer.Leader)
		case m.Learner:
			member.Role = "learner"
		case m.ID == view.Self.ID:
			member.Role = string(view.Role)
		}
		for _, p := range progress {
			if p.ID == m.ID {
				member.State, member.Lag, member.HighestFormat = stateOf(p), &p.Lag, p.HighestFormat
			}
		}
		members = append(members, member)
	}
	slices.SortStableFunc(members, func(a, b api.Member) int { return cmp.Compare(a.Name, b.Name) })
	return members
}

func stateOf(p peer.Progress) string {
	switch {
	case p.CaughtUp:
		return "current"
	case !p.Active:
		return "silent"
	case p.Unfit:
		return "repairing"
	default:
		return "behind"
	}
}
