package controllers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/operate"
	"github.com/millrace/millrace/dataplane/web/api"
)

// toleratedLagBytes is a few seconds' work for an analyzer.
const toleratedLagBytes = 64 << 20

// askHealth asks every pod that has not been silent already.
func (p *pass) askHealth(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var asking sync.WaitGroup
	for i := range p.members {
		if m := &p.members[i]; m.present() && m.pod.Status.PodIP != "" && m.silence == nil {
			asking.Go(func() {
				health, err := p.peers.Server(m.address()).Health(ctx)
				if m.silence = err; err == nil && health.Name == m.name {
					m.health = &health
				}
			})
		}
	}
	asking.Wait()
	return nil
}

// checkHealthAnswers finds a shard that is cut off, although its kubelet still reaches it.
func (p *pass) checkHealthAnswers(context.Context) error {
	for _, m := range p.members[:p.size] {
		if m.health == nil {
			return notReady(v1alpha1.ReasonUnreachable, "pod %s is ready, but does not answer the operator on port %d%s", m.name, defaultPorts.Peer, refusal(m.silence))
		}
	}
	return nil
}

// answering returns the pods whose half has told of its disk, the fullest first, and puts that one's in the status.
func (p *pass) answering(diskOf func(*operate.Health) *api.Disk) []member {
	answered := slices.DeleteFunc(slices.Clone(p.members), func(m member) bool { return m.health == nil || diskOf(m.health) == nil })
	percent := func(m member) int64 {
		d := diskOf(m.health)
		return 100 * d.UsedBytes / max(d.UsedBytes+d.FreeBytes, 1)
	}
	slices.SortStableFunc(answered, func(a, b member) int { return cmp.Compare(percent(b), percent(a)) })
	if p.status.Disk = ""; len(answered) > 0 {
		p.status.Disk = fmt.Sprint(percent(answered[0]), "%")
	}
	return answered
}

// first returns the first member that matches, or nil.
func first(members []member, match func(member) bool) *member {
	if i := slices.IndexFunc(members, match); i >= 0 {
		return &members[i]
	}
	return nil
}

func (p *pass) setUnknown(kinds ...string) {
	for _, kind := range kinds {
		p.set(kind, metav1.ConditionUnknown, v1alpha1.ReasonUnknown, "no pod has answered the operator")
	}
}

func (g *brokerGroup) reportHealth() {
	answered := g.answering(func(h *operate.Health) *api.Disk {
		if h.Broker == nil {
			return nil
		}
		return &h.Broker.Disk
	})
	if g.Status.Lag = nil; g.leader != nil && g.leader.health != nil && g.leader.health.Broker != nil {
		g.Status.Lag = new(roughly(g.leader.health.Broker.Lag))
	}

	const storage = v1alpha1.ConditionStorageHealthy
	if m := first(answered, func(m member) bool { return m.health.Broker.Disk.Refusing }); m != nil {
		g.set(storage, metav1.ConditionFalse, v1alpha1.ReasonDiskFull, "pod %s refuses sends for lack of room, and consuming goes on: %s", m.name, advice(m.health.Broker.Holder))
	} else if m := first(g.members, func(m member) bool { return m.info != nil && m.info.Damage != "" }); m != nil {
		g.set(storage, metav1.ConditionFalse, v1alpha1.ReasonDiskDamaged, "pod %s is repairing damage from the others; if this lasts or returns, delete its claim and the pod%s", m.name, detail(m.info.Damage))
	} else if m := first(answered, func(m member) bool { return m.health.Broker.Filling }); m != nil {
		g.set(storage, metav1.ConditionFalse, v1alpha1.ReasonDiskFilling, "the disk of pod %s is filling, and sends stop when it is full: %s", m.name, advice(m.health.Broker.Holder))
	} else if len(answered) > 0 {
		g.set(storage, metav1.ConditionTrue, v1alpha1.ReasonAsExpected, "there is room")
	} else {
		g.setUnknown(storage)
	}
}

func advice(h operate.Holder) string {
	const grow = "raise spec.storage.size"
	size := humanize.IBytes(uint64(max(h.Bytes, 0)))
	switch {
	case h.Topic == "":
		return grow
	case h.Group == "":
		return fmt.Sprintf("topic %.130q holds %s that nobody consumes; consume or delete it, shorten spec.retention, or %s", h.Topic, size, grow)
	}
	return fmt.Sprintf("consumer group %.260q has yet to consume %s of topic %.130q; get it consuming, skip its backlog or delete it, or %s", h.Group, size, h.Topic, grow)
}

// roughly keeps two significant digits, so that a busy group's status is seldom written.
func roughly(n int64) int64 {
	if n < 100 {
		return n
	}
	return 10 * roughly(n/10)
}

func (s analyzerSet) reportHealth(p *pass) {
	answered := p.answering(func(h *operate.Health) *api.Disk {
		if h.Monitor == nil {
			return nil
		}
		return &h.Monitor.Disk
	})
	const storage, caughtUp = v1alpha1.ConditionStorageHealthy, v1alpha1.ConditionCaughtUp
	s.Status.CurrentPeriod, s.Status.LastSealedPeriod = nil, nil
	if len(answered) == 0 {
		p.setUnknown(storage, caughtUp, v1alpha1.ConditionPolicyApplied)
		return
	}
	earliest := func(of func(*operate.Monitor) time.Time) *metav1.Time {
		m := slices.MinFunc(answered, func(a, b member) int { return of(a.health.Monitor).Compare(of(b.health.Monitor)) })
		return &metav1.Time{Time: of(m.health.Monitor)}
	}
	s.Status.CurrentPeriod = earliest(func(m *operate.Monitor) time.Time { return m.PeriodStart })
	s.Status.LastSealedPeriod = earliest(func(m *operate.Monitor) time.Time { return m.SealedStart })

	if m := first(answered, func(m member) bool { return m.health.Monitor.Disk.Refusing }); m != nil {
		p.set(storage, metav1.ConditionFalse, v1alpha1.ReasonDiskFull, "pod %s refuses trees for lack of room: raise spec.storage.size, or shorten the policy's retention.reports", m.name)
	} else if m := first(answered, func(m member) bool { return m.health.Monitor.Traces.DeletedEarly }); m != nil {
		p.set(storage, metav1.ConditionFalse, v1alpha1.ReasonTracesCut, "pod %s deletes traces early to make room: raise spec.storage.size or spec.replicas, or shorten the policy's retention.traces", m.name)
	} else {
		p.set(storage, metav1.ConditionTrue, v1alpha1.ReasonAsExpected, "there is room")
	}

	if m := first(answered, func(m member) bool { return m.health.Monitor.LagBytes > toleratedLagBytes }); m != nil {
		p.set(caughtUp, metav1.ConditionFalse, v1alpha1.ReasonBehind, "pod %s has yet to analyze %s of trees; if this lasts, give it more CPU, raise spec.replicas, or sample in spec.router",
			m.name, humanize.IBytes(uint64(max(m.health.Monitor.LagBytes, 0))))
	} else {
		p.set(caughtUp, metav1.ConditionTrue, v1alpha1.ReasonAsExpected, "the analyzers keep up")
	}
	s.reportPolicy(p, answered)
}

func (s analyzerSet) reportPolicy(p *pass, answered []member) {
	const applied = v1alpha1.ConditionPolicyApplied
	name, want := "the default policy", p.config.Monitor
	if ref := s.Spec.PeriodPolicyRef; ref != nil {
		name = "PeriodPolicy " + ref.Name
	}
	if p.policyMissing {
		p.set(applied, metav1.ConditionFalse, v1alpha1.ReasonPeriodPolicyNotFound, "%s does not exist, so the pods keep their last values: create it, or change spec.periodPolicyRef", name)
	} else if !want.Enabled {
		p.set(applied, metav1.ConditionUnknown, v1alpha1.ReasonUnknown, "the operator has not written the configuration; the Ready condition says why")
	} else if m := first(answered, func(m member) bool {
		return m.health.Monitor.Period != want.Period || m.health.Monitor.Retention != want.Retention
	}); m != nil {
		p.set(applied, metav1.ConditionFalse, v1alpha1.ReasonReloading, "pod %s has yet to take up %s; after two minutes, its log says why", m.name, name)
	} else {
		p.set(applied, metav1.ConditionTrue, v1alpha1.ReasonApplied, "the pods use %s, with periods of %s", name, want.Period.Duration)
	}
}
