// Package admin lists and changes the broker groups of a cluster, through the peer
// port of any member of any of them. It does not import the broker.
package admin

import (
	"context"
	"slices"

	"github.com/millrace/millrace/dataplane/replica/peer"
)

// The calls behind a Client's methods.
const (
	CallList    = peer.Call[peer.None, Cluster]("cluster/list")
	CallDrain   = peer.Call[string, peer.None]("cluster/drain")
	CallUndrain = peer.Call[string, peer.None]("cluster/undrain")
	CallRemove  = peer.Call[Removal, peer.None]("cluster/remove")
	CallPin     = peer.Call[Pin, peer.None]("cluster/pin")
)

// Client speaks to one member. Each change may be repeated safely, and returns once the
// groups that can be reached have it. An error is a refusal, in words for the owner.
type Client struct {
	Peers *peer.Client
	// Address is the host:port of the member's peer port.
	Address string
}

// List describes the cluster as the member's group sees it.
func (c Client) List(ctx context.Context) (Cluster, error) {
	return CallList.Do(ctx, c.Peers, c.Address, peer.None{})
}

// Drain stops new sends to a group. List then shows what is left in it.
func (c Client) Drain(ctx context.Context, group string) error {
	_, err := CallDrain.Do(ctx, c.Peers, c.Address, group)
	return err
}

// Undrain calls off a drain. Asked of a removed group itself, it takes that group back.
func (c Client) Undrain(ctx context.Context, group string) error {
	_, err := CallUndrain.Do(ctx, c.Peers, c.Address, group)
	return err
}

// Remove takes a group out of the cluster. It succeeds if that was done before.
func (c Client) Remove(ctx context.Context, removal Removal) error {
	_, err := CallRemove.Do(ctx, c.Peers, c.Address, removal)
	return err
}

// Pin keeps a topic's new messages to some groups, and makes the topic if need be.
func (c Client) Pin(ctx context.Context, pin Pin) error {
	_, err := CallPin.Do(ctx, c.Peers, c.Address, pin)
	return err
}

// Unpin spreads a topic over all groups again.
func (c Client) Unpin(ctx context.Context, topic string) error { return c.Pin(ctx, Pin{Topic: topic}) }

// Removal names a group that has been drained and is empty.
type Removal struct {
	Group string
	// Force gives up what is in the group. It must be draining, or out of reach.
	Force bool
}

// Pin is a topic and the only groups that take its sends.
type Pin struct {
	Topic  string   `json:"topic"`
	Groups []string `json:"groups"`
	// Queues is how many each of them offers. Zero asks for what the topic has, or 4 for a new one.
	Queues int `json:"queues"`
}

// Cluster is one group's view of all.
type Cluster struct {
	Name string `json:"name"`
	// Groups are in order of name. Of the removed ones, only the group that answers is listed.
	Groups []Group `json:"groups"`
	Pins   []Pin   `json:"pins"`
}

// Self returns the group that answered.
func (c Cluster) Self() Group {
	self, _ := c.first(func(g Group) bool { return g.Self })
	return self
}

// Group returns the group that has a name or a UUID.
func (c Cluster) Group(name string) (Group, bool) {
	return c.first(func(g Group) bool { return g.Name == name || g.ID == name })
}

func (c Cluster) first(match func(Group) bool) (Group, bool) {
	if i := slices.IndexFunc(c.Groups, match); i >= 0 {
		return c.Groups[i], true
	}
	return Group{}, false
}

// State is a group's part in its cluster.
type State string

// The states. A group that is alone is active.
const (
	// Joining groups take no sends until they have the cluster's topics and subscriptions.
	Joining  State = "joining"
	Active   State = "active"
	Draining State = "draining"
	Removed  State = "removed"
)

// Group is one broker group.
type Group struct {
	Name  string `json:"name"`
	ID    string `json:"id"`
	State State  `json:"state"`
	// Address is the host:port that routes give clients, and PeerAddress the one that other groups dial.
	Address     string `json:"address"`
	PeerAddress string `json:"peerAddress"`
	Self        bool   `json:"self"`
	Reachable   bool   `json:"reachable"`
	// Problem says why the group cannot join, or cannot be reached.
	Problem string `json:"problem,omitempty"`
	// Left is set for a draining group that answered.
	Left *Left `json:"left,omitempty"`
}

// Drained reports whether the group is known to have nothing left, so that it can be removed.
func (g Group) Drained() bool { return g.Left != nil && g.Left.Empty() }
