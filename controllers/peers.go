package controllers

import (
	"context"
	"crypto/tls"

	"github.com/millrace/millrace/dataplane/cluster/admin"
	"github.com/millrace/millrace/dataplane/operate"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

// Dialer returns the peer ports that a certificate opens.
type Dialer func(*tls.Config) PeerPorts

// PeerPorts reaches pods by the host:port of their peer port.
type PeerPorts interface {
	Member(address string) MemberPort
	Cluster(address string) ClusterPort
	Server(address string) ServerPort
	Close() error
}

// MemberPort is the part of peer.Peer that the operator uses.
type MemberPort interface {
	Info(context.Context) (peer.Info, error)
	Remove(ctx context.Context, name string) error
	HandOver(ctx context.Context, name string) error
}

// ClusterPort is the part of admin.Client that the operator uses.
type ClusterPort interface {
	List(context.Context) (admin.Cluster, error)
	Drain(ctx context.Context, group string) error
	Undrain(ctx context.Context, group string) error
	Remove(context.Context, admin.Removal) error
}

// ServerPort is the part of operate.Client that the operator uses.
type ServerPort interface {
	Health(context.Context) (operate.Health, error)
	PutTopic(context.Context, operate.Topic) (operate.Topic, error)
	DeleteTopic(ctx context.Context, name string) error
}

// DialPeers is the Dialer that uses the network.
func DialPeers(config *tls.Config) PeerPorts {
	return networkPorts{peer.NewClient(peer.Options{TLS: func() *tls.Config { return config }})}
}

type networkPorts struct{ *peer.Client }

func (n networkPorts) Member(address string) MemberPort { return n.Peer(address) }

func (n networkPorts) Cluster(address string) ClusterPort {
	return admin.Client{Peers: n.Client, Address: address}
}

func (n networkPorts) Server(address string) ServerPort {
	return operate.Client{Peers: n.Client, Address: address}
}

// connect lets the rest of the pass reach the pods. It dials nothing yet.
func (p *pass) connect(context.Context) error {
	p.peers = p.dial(p.credentials)
	return nil
}
