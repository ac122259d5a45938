package peer

import (
	"context"
	"errors"
	"net"
)

const (
	callInfo     = Call[None, Info]("info")
	callJoin     = Call[Member, None]("join")
	callRemove   = Call[string, None]("remove")
	callHandOver = Call[string, None]("handover")
	callEntries  = Call[EntriesRequest, Entries]("entries")
	callExport   = Call[ID, Manifest]("export")
	callChunk    = Call[ChunkRequest, []byte]("chunk")
	callRelease  = Call[ReleaseRequest, None]("release")
	callDigest   = Call[None, Digest]("digest")
)

// Bind makes s the way to a member.
func (s *Server) Bind(p Peer, mailbox Mailbox) {
	callInfo.Handle(s, withoutRequest(p.Info))
	callJoin.Handle(s, withoutReply(p.Join))
	callRemove.Handle(s, withoutReply(p.Remove))
	callHandOver.Handle(s, withoutReply(p.HandOver))
	callEntries.Handle(s, p.Entries)
	callExport.Handle(s, p.Export)
	callChunk.Handle(s, p.Chunk)
	callRelease.Handle(s, withoutReply(p.Release))
	callDigest.Handle(s, withoutRequest(p.Digest))
	raftStream.Handle(s, (&receiver{mailbox: mailbox, newest: map[ID]*watchedConn{}}).accept)
}

func withoutRequest[Reply any](f func(context.Context) (Reply, error)) func(context.Context, None) (Reply, error) {
	return func(ctx context.Context, _ None) (Reply, error) { return f(ctx) }
}

func withoutReply[Request any](f func(context.Context, Request) error) func(context.Context, Request) (None, error) {
	return func(ctx context.Context, request Request) (None, error) { return None{}, f(ctx, request) }
}

// Peer returns the member whose peer port is at a host:port.
func (c *Client) Peer(address string) Peer { return remote{c, address} }

type remote struct {
	client  *Client
	address string
}

func onlyError(_ None, err error) error { return err }

func (r remote) Info(ctx context.Context) (Info, error) {
	return callInfo.Do(ctx, r.client, r.address, None{})
}

func (r remote) Join(ctx context.Context, m Member) error {
	return onlyError(callJoin.Do(ctx, r.client, r.address, m))
}

func (r remote) Remove(ctx context.Context, name string) error {
	return onlyError(callRemove.Do(ctx, r.client, r.address, name))
}

func (r remote) HandOver(ctx context.Context, name string) error {
	return onlyError(callHandOver.Do(ctx, r.client, r.address, name))
}

func (r remote) Entries(ctx context.Context, request EntriesRequest) (Entries, error) {
	return callEntries.Do(ctx, r.client, r.address, request)
}

func (r remote) Export(ctx context.Context, to ID) (Manifest, error) {
	return callExport.Do(ctx, r.client, r.address, to)
}

func (r remote) Chunk(ctx context.Context, request ChunkRequest) ([]byte, error) {
	return callChunk.Do(ctx, r.client, r.address, request)
}

func (r remote) Release(ctx context.Context, request ReleaseRequest) error {
	return onlyError(callRelease.Do(ctx, r.client, r.address, request))
}

func (r remote) Digest(ctx context.Context) (Digest, error) {
	return callDigest.Do(ctx, r.client, r.address, None{})
}

// Isolated is the Network of a server without a peer port.
type Isolated struct{}

// Send drops the envelope.
func (Isolated) Send(string, Envelope) {}

// Peer returns a member whose every call fails.
func (Isolated) Peer(address string) Peer {
	return NewClient(Options{Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("beyond loopback the peer port needs mutual TLS, and peerTLS (--peer-certs) is not set")
	}}).Peer(address)
}
