package broker

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/millrace/millrace/dataplane/replica/peer"
)

// link is one direction between two nodes.
type link struct{ from, to string }

// simNetwork loses, delays, reorders and repeats envelopes, and blocks links.
type simNetwork struct {
	*world
	blocked  map[link]bool
	lossRate float64
	inFlight []packet
	// onChunk, if set, is told of each piece of a log that is copied.
	onChunk func(peer.ChunkRequest)
}

type packet struct {
	link
	envelope peer.Envelope
	arrives  time.Time
}

func (nw *simNetwork) node(name string) *simNode {
	return nw.nodes[slices.IndexFunc(nw.nodes, func(n *simNode) bool { return n.name == name })]
}

func (nw *simNetwork) drops(l link) bool { return nw.random.Float64() < nw.lossRate || nw.blocked[l] }

func (nw *simNetwork) post(l link, e peer.Envelope) {
	delay := time.Duration(nw.random.Int64N(int64(simStep)))
	if nw.random.Float64() < nw.lossRate {
		delay *= 50
	}
	nw.inFlight = append(nw.inFlight, packet{link: l, envelope: e, arrives: nw.clock.Now().Add(delay)})
}

func (nw *simNetwork) deliver(to *simNode) {
	nw.inFlight = slices.DeleteFunc(nw.inFlight, func(p packet) bool {
		due := p.to == to.name && !nw.clock.Now().Before(p.arrives)
		if due {
			p.envelope.Message = proto.CloneOf(p.envelope.Message)
			to.host.seat.Deliver(p.envelope)
		}
		return due
	})
}

// disconnect drops most of what was on its way to a node that has died.
func (nw *simNetwork) disconnect(n *simNode) {
	nw.inFlight = slices.DeleteFunc(nw.inFlight, func(p packet) bool { return p.to == n.name && nw.random.IntN(4) > 0 })
}

// simPort is one node's peer.Network.
type simPort struct{ from *simNode }

func (p simPort) Send(address string, e peer.Envelope) {
	nw, l := &p.from.network, link{p.from.name, address}
	if p.from.disk.cut() {
		return
	}
	if m := e.Message; nw.sabotage.noMajority && m.GetType() == raftpb.MsgApp && nw.blocked[l] {
		forged := &raftpb.Message{Type: new(raftpb.MsgAppResp), From: m.To, To: m.From, Term: m.Term, Index: new(m.GetIndex() + uint64(len(m.GetEntries())))}
		nw.post(link{l.to, l.from}, peer.Envelope{Group: e.Group, Message: forged})
	}
	if nw.drops(l) || nw.node(address).host == nil {
		return
	}
	nw.post(l, e)
	if nw.random.Float64() < nw.lossRate/4 {
		nw.post(l, e)
	}
}

func (p simPort) Peer(address string) peer.Peer { return simPeer{p.from, p.from.network.node(address)} }

// simPeer makes calls at once. Either the request or the reply may be lost.
type simPeer struct{ from, to *simNode }

var errUnreachable = errors.New("unreachable")

func call[Reply any](p simPeer, do func(peer.Peer) (Reply, error)) (none Reply, _ error) {
	nw := &p.from.network
	if !p.to.awake() || p.from.disk.cut() || nw.drops(link{p.from.name, p.to.name}) {
		return none, errUnreachable
	}
	reply, err := do(p.to.host.seat)
	switch {
	case p.to.disk.cut() || nw.drops(link{p.to.name, p.from.name}):
		return none, errUnreachable
	case err != nil:
		return none, errors.New(err.Error()) // only the text crosses a network
	}
	return reply, nil
}

func command(p simPeer, do func(peer.Peer) error) error {
	_, err := call(p, func(to peer.Peer) (struct{}, error) { return struct{}{}, do(to) })
	return err
}

func (p simPeer) Info(ctx context.Context) (peer.Info, error) {
	return call(p, func(to peer.Peer) (peer.Info, error) { return to.Info(ctx) })
}

func (p simPeer) Join(ctx context.Context, m peer.Member) error {
	return command(p, func(to peer.Peer) error { return to.Join(ctx, m) })
}

func (p simPeer) Remove(ctx context.Context, name string) error {
	return command(p, func(to peer.Peer) error { return to.Remove(ctx, name) })
}

func (p simPeer) HandOver(ctx context.Context, name string) error {
	return command(p, func(to peer.Peer) error { return to.HandOver(ctx, name) })
}

func (p simPeer) Entries(ctx context.Context, r peer.EntriesRequest) (peer.Entries, error) {
	reply, err := call(p, func(to peer.Peer) (peer.Entries, error) { return to.Entries(ctx, r) })
	// Real replies end at a size that no run here reaches.
	if keep := 1 + p.from.random.IntN(100); keep < len(reply.Entries) {
		reply.Entries, reply.More = reply.Entries[:keep], true
	}
	return reply, err
}

func (p simPeer) Export(ctx context.Context, from peer.ID) (peer.Manifest, error) {
	manifest, err := call(p, func(to peer.Peer) (peer.Manifest, error) { return to.Export(ctx, from) })
	p.from.manifest = manifest
	return manifest, err
}

func (p simPeer) Chunk(ctx context.Context, r peer.ChunkRequest) ([]byte, error) {
	if strings.HasPrefix(p.from.manifest.Files[r.File].Path, "checkpoint") && p.to.awake() {
		// Pebble decides how many files there are, so they must not draw from the seed.
		return p.to.host.seat.Chunk(ctx, r)
	}
	chunk, err := call(p, func(to peer.Peer) ([]byte, error) { return to.Chunk(ctx, r) })
	if onChunk := p.from.network.onChunk; onChunk != nil && err == nil {
		onChunk(r)
	}
	return chunk[:min(len(chunk), 20_000)], err
}

func (p simPeer) Release(ctx context.Context, r peer.ReleaseRequest) error {
	return command(p, func(to peer.Peer) error { return to.Release(ctx, r) })
}

func (p simPeer) Digest(ctx context.Context) (peer.Digest, error) {
	return call(p, func(to peer.Peer) (peer.Digest, error) { return to.Digest(ctx) })
}
