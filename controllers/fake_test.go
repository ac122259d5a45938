package controllers

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/dataplane/cluster/admin"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/operate"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/web/api"
)

var (
	fakeGroups sync.Map // *fakeGroup by client.ObjectKey
	fakePods   sync.Map // fakePod by peer address
	fakeIPs    atomic.Int32
)

// fakeGroup stands for the servers of one BrokerGroup. It does at once what it is asked.
type fakeGroup struct {
	name string

	mu      sync.Mutex
	members peer.Members
	leader  string
	// leaderless, lagging, learners and removed hold back what would otherwise be a sound group.
	leaderless                 bool
	lagging, learners, removed []string
	// alter has the last word on a pod's answer.
	alter func(*peer.Info)
	// hang makes every call wait for its deadline, and hung counts those that do so now.
	hang bool
	hung atomic.Int32

	// health has the last word on what a pod says of that.
	health func(*operate.Health)

	state  admin.State
	left   admin.Left
	listed []admin.Group
	refuse error
	// changes lists what the operator has asked for.
	changes []string
}

func (ns namespace) fake(group string) *fakeGroup {
	f, _ := fakeGroups.LoadOrStore(ns.key(group), &fakeGroup{name: group, state: admin.Active})
	return f.(*fakeGroup)
}

func (f *fakeGroup) set(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fakeGroup) asked() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.changes)
}

func fakeMember(name string) peer.Member {
	return peer.Member{ID: peer.ID(name[len(name)-1]), Name: name}
}

// start lets a pod's server join, and returns its address, which is never dialled.
func (f *fakeGroup) start(pod string) (ip string) {
	f.set(func() {
		if len(f.members.Named(pod)) == 0 {
			f.members = append(slices.Clone(f.members), fakeMember(pod))
		}
		f.removed = slices.DeleteFunc(f.removed, func(name string) bool { return name == pod })
		if f.leader == "" {
			f.leader = pod
		}
	})
	n := fakeIPs.Add(1)
	ip = fmt.Sprintf("10.1.%d.%d", n/200, 1+n%200)
	fakePods.Store(hostPort(ip, defaultPorts.Peer), fakePod{f, pod})
	return ip
}

type fakePorts struct{}

func dialFakes(*tls.Config) PeerPorts { return fakePorts{} }

func (fakePorts) Close() error { return nil }

func (fakePorts) Member(address string) MemberPort {
	pod, _ := fakePods.Load(address)
	return pod.(fakePod)
}

func (p fakePorts) Cluster(address string) ClusterPort {
	return fakeCluster(p.Member(address).(fakePod))
}

func (p fakePorts) Server(address string) ServerPort { return p.Member(address).(fakePod) }

func (p fakePod) Health(context.Context) (health operate.Health, err error) {
	disk, defaults := api.Disk{UsedBytes: 10, FreeBytes: 90}, config.Default().Monitor
	health = operate.Health{
		Name: p.pod, Broker: &operate.Broker{Disk: disk},
		Monitor: &operate.Monitor{MonitorStatus: api.MonitorStatus{Disk: disk, PeriodStart: fakePeriod, SealedStart: fakePeriod.Add(-time.Hour)}, Period: defaults.Period, Retention: defaults.Retention},
	}
	p.set(func() {
		if p.health != nil {
			p.health(&health)
		}
	})
	return health, nil
}

func (p fakePod) PutTopic(_ context.Context, t operate.Topic) (operate.Topic, error) {
	t.Queues = cmp.Or(t.Queues, 4)
	return t, p.change(fmt.Sprint("put topic ", t), func() {})
}

func (p fakePod) DeleteTopic(_ context.Context, name string) error {
	return p.change("delete topic "+name, func() {})
}

var fakePeriod = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

type fakePod struct {
	*fakeGroup
	pod string
}

func (p fakePod) Info(ctx context.Context) (info peer.Info, err error) {
	var hang bool
	p.set(func() { hang, info = p.hang, p.info() })
	if hang {
		p.hung.Add(1)
		defer p.hung.Add(-1)
		<-ctx.Done()
	}
	return info, ctx.Err()
}

func (p fakePod) info() peer.Info {
	info := peer.Info{Self: fakeMember(p.pod), Group: p.name, Members: p.members, MembersAt: 1, Removed: slices.Contains(p.removed, p.pod)}
	if !p.leaderless {
		info.Leader, info.Serving = fakeMember(p.leader), p.leader == p.pod
	}
	for _, m := range p.members {
		progress := peer.Progress{Member: m, Active: true, CaughtUp: true}
		progress.Learner = slices.Contains(p.learners, m.Name)
		if slices.Contains(p.lagging, m.Name) {
			progress.CaughtUp, progress.Lag = false, 5000
		}
		info.Progress = append(info.Progress, progress)
	}
	if p.alter != nil {
		p.alter(&info)
	}
	return info
}

func (p fakePod) change(what string, apply func()) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.pod != p.leader:
		return errors.New("not the leader")
	case p.refuse != nil:
		return p.refuse
	}
	p.changes = append(p.changes, what)
	apply()
	return nil
}

func (f *fakeGroup) drop(name string) {
	f.members, f.removed = f.members.Where(func(m peer.Member) bool { return m.Name != name }), append(f.removed, name)
}

func (p fakePod) Remove(_ context.Context, name string) error {
	return p.change("remove "+name, func() { p.drop(name) })
}

func (p fakePod) HandOver(_ context.Context, name string) error {
	return p.change("hand over to "+name, func() { p.leader = name })
}

type fakeCluster fakePod

func (c fakeCluster) List(context.Context) (admin.Cluster, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	self := admin.Group{Name: c.name, State: c.state, Self: true, Reachable: true}
	if c.state == admin.Draining {
		self.Left = new(c.left)
	}
	return admin.Cluster{Groups: append(slices.Clone(c.listed), self)}, nil
}

func (c fakeCluster) Drain(_ context.Context, group string) error {
	return fakePod(c).change("drain "+group, func() { c.state = admin.Draining })
}

func (c fakeCluster) Undrain(_ context.Context, group string) error {
	return fakePod(c).change("undrain "+group, func() { c.state = admin.Active })
}

func (c fakeCluster) Remove(_ context.Context, r admin.Removal) error {
	return fakePod(c).change(fmt.Sprintf("remove group %s, force %t", r.Group, r.Force), func() {
		c.listed = slices.DeleteFunc(c.listed, func(g admin.Group) bool { return g.Name == r.Group })
		if r.Group == c.name {
			c.state = admin.Removed
		}
	})
}
