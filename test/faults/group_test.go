package faults

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/faults/network"
	"github.com/millrace/millrace/test/internal/server"
)

// smallDisk is the configuration of the least disk that a broker takes, on which segments are 1 MiB.
const smallDisk = "broker: {maxDisk: 64MiB}\nmonitor: {enabled: false}\n"

// A group is a broker group behind its stable address. Only its test's goroutine may use it.
type group struct {
	t       *testing.T
	host    string
	service *network.Service
	// config and flags are given to each member at every start.
	config string
	flags  []string
	// certs, if set, is a directory from `millrace certs`, for the members and the commands.
	certs string
	// members are those that ought to be voters.
	members []*member
}

// A member is one server. It reaches each of the others by a link of its own.
type member struct {
	server.Server
	name string
	// source is the address from which the stable address connects to it.
	source string
	// valves control all that it sends to a member, whichever of the two has dialled.
	valves map[*member]*network.Valve
	links  map[*member]string
	// linked ends its links.
	linked context.Context
}

// newGroup returns a group that has no members yet.
func newGroup(t *testing.T, config string, flags ...string) *group {
	g := &group{t: t, host: claimHost(t), config: config, flags: flags}
	var err error
	g.service, err = network.NewService(g.host, server.NameServerPort, server.BrokerPort, server.HTTPPort, server.PeerPort)
	require.NoError(t, err)
	t.Cleanup(g.service.Close)
	return g
}

// startGroup returns a whole group of three.
func startGroup(t *testing.T, config string, flags ...string) *group {
	g := newGroup(t, config, flags...)
	g.grow("n0", "n1", "n2")
	return g
}

func (g *group) nameServer() string { return g.host + server.NameServerPort }

// newMember returns a server behind the stable address, not yet started.
func (g *group) newMember(name string) *member {
	t := g.t
	binary, err := millraceBinary()
	require.NoError(t, err)
	logs := filepath.Join(scratch, t.Name(), g.host)
	require.NoError(t, os.MkdirAll(logs, 0o700))
	linked, unlink := context.WithCancel(context.Background())
	m := &member{
		Server: server.Server{Binary: binary, Host: claimHost(t), DataDir: t.TempDir(), LogPath: filepath.Join(logs, name+".log")},
		name:   name, source: claimHost(t), valves: map[*member]*network.Valve{}, links: map[*member]string{}, linked: linked,
	}
	g.service.Add(network.Endpoint{Host: m.Host, Source: m.source, Ready: m.API().Probe})
	t.Cleanup(func() {
		defer unlink()
		if m.Process == nil {
			return
		}
		if t.Failed() {
			t.Logf("the output of %s ends:\n%s", m.name, lastLines(m.Tail(), 12))
		}
		m.Kill()
	})
	return m
}

func lastLines(text string, count int) string {
	lines := slices.Collect(strings.Lines(text))
	return strings.Join(lines[max(0, len(lines)-count):], "")
}

// grow starts new members, and waits until they are voters.
func (g *group) grow(names ...string) {
	g.t.Helper()
	var added []*member
	for _, name := range names {
		added = append(added, g.newMember(name))
	}
	g.admit(added...)
}

// admit is grow for servers that exist already.
func (g *group) admit(added ...*member) {
	g.t.Helper()
	g.members = append(g.members, added...)
	for _, m := range added {
		g.launch(m)
	}
	g.awaitWhole()
}

// launch starts a server, with the present members as its peers.
func (g *group) launch(m *member) {
	g.t.Helper()
	peers := []string{m.name + "=" + m.Host}
	for _, other := range g.without(m) {
		if m.links[other] == "" {
			address, err := network.Link(m.linked, m.Host, other.Host+server.PeerPort, m.valveTo(other), other.valveTo(m))
			require.NoError(g.t, err)
			m.links[other] = address
		}
		peers = append(peers, other.name+"="+m.links[other])
	}
	config := strings.TrimSuffix(m.LogPath, ".log") + ".yaml"
	require.NoError(g.t, os.WriteFile(config, []byte(g.config), 0o600))
	m.Flags = append([]string{"--config", config, "--name", m.name, "--advertise", g.host, "--peers", strings.Join(peers, ",")}, g.flags...)
	m.Flags = append(m.Flags, g.certFlags()...)
	require.NoError(g.t, m.Launch())
}

func (m *member) valveTo(other *member) *network.Valve {
	if m.valves[other] == nil {
		m.valves[other] = new(network.Valve)
	}
	return m.valves[other]
}

func (g *group) without(m *member) []*member {
	return slices.DeleteFunc(slices.Clone(g.members), func(other *member) bool { return other == m })
}

// stop ends a server as Kubernetes would, and expects a clean exit.
func (g *group) stop(m *member) {
	g.t.Helper()
	assert.NoError(g.t, m.Stop(), "stop %s", m.name)
}

func (g *group) signal(m *member, signal syscall.Signal) {
	g.t.Helper()
	require.NoError(g.t, m.Signal(signal))
}

// awaitWhole waits until the members and no others are voters, and all of them are
// ready and follow one leader, which it returns.
func (g *group) awaitWhole() (leader *member) {
	g.t.Helper()
	eventually(g.t, func() (err error) {
		if leader, err = g.agreedLeader(); err != nil {
			return err
		}
		return g.allVote()
	})
	return leader
}

func (g *group) agreedLeader() (leader *member, _ error) {
	g.t.Helper()
	followed := map[string]bool{}
	for _, m := range g.members {
		require.True(g.t, m.Running(), "%s has exited", m.name)
		status, err := m.API().Status()
		if err != nil {
			return nil, err
		}
		if !g.service.Lists(m.Host) {
			return nil, fmt.Errorf("%s is not ready", m.name)
		}
		if followed[status.Leader] = true; status.Role == "leader" {
			leader = m
		}
	}
	if leader == nil || len(followed) > 1 {
		return nil, fmt.Errorf("no one leader: the members follow %v", followed)
	}
	return leader, nil
}

// A role chooses a victim.
type role string

const (
	leader   role = "leader"
	follower role = "follower"
)

// pick waits for a whole group, and returns the leader or the nth follower.
func (g *group) pick(r role, nth int) *member {
	g.t.Helper()
	leading := g.awaitWhole()
	if r == leader {
		return leading
	}
	followers := g.without(leading)
	return followers[nth%len(followers)]
}
