package peer

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/millrace/millrace/dataplane/replica/peer/pki"
)

// member answers the calls that the tests make, and records its mail.
type member struct {
	Peer
	mail chan Envelope
	gone chan ID
}

var someInfo = Info{Self: Member{ID: 7, Name: "n0"}, Role: Leader, Progress: []Progress{{Member: Member{ID: 7}, Health: Health{Unfit: true}, Lag: 3}}}

func (m *member) Info(context.Context) (Info, error)          { return someInfo, nil }
func (m *member) Remove(_ context.Context, name string) error { return errors.New("no member " + name) }
func (m *member) HandOver(context.Context, string) error      { return nil }
func (m *member) Deliver(e Envelope)                          { m.mail <- e }
func (m *member) Disconnected(from ID)                        { m.gone <- from }

func (m *member) Chunk(_ context.Context, r ChunkRequest) ([]byte, error) {
	return make([]byte, r.Offset), nil
}

func serve(t *testing.T, port uint16, source pki.Source) (*member, *Server, string) {
	s, err := Listen(netip.AddrPortFrom(netip.MustParseAddr("127.0.5.1"), port), Options{TLS: source})
	require.NoError(t, err)
	m := &member{mail: make(chan Envelope, 10_000), gone: make(chan ID, 10)}
	s.Bind(m, m)
	go func() { _ = s.Serve() }()
	t.Cleanup(func() { _ = s.Close() })
	return m, s, net.JoinHostPort("127.0.5.1", strconv.Itoa(int(s.Port())))
}

func newClient(t *testing.T, opts Options) *Client {
	c := NewClient(opts)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func newSource(t *testing.T) pki.Source {
	ca, err := pki.NewCA(time.Now())
	require.NoError(t, err)
	own, err := pki.Issue(ca, time.Now(), time.Hour)
	require.NoError(t, err)
	config, err := pki.Config(ca.Cert, own, time.Now())
	require.NoError(t, err)
	return func() *tls.Config { return config }
}

func envelope(index uint64, data ...[]byte) Envelope {
	m := &raftpb.Message{Type: raftpb.MsgApp.Enum(), From: new(uint64(7)), Index: new(index), Context: []byte("c")}
	for i, d := range data {
		m.Entries = append(m.Entries, &raftpb.Entry{Term: new(uint64(2)), Index: new(index + uint64(i)), Type: raftpb.EntryConfChange.Enum(), Data: d})
	}
	return Envelope{Group: "g", Health: Health{Unfit: true, SpareBytes: -5, HighestFormat: 3}, Message: m}
}

func TestCallsAndMail(t *testing.T) {
	for name, source := range map[string]pki.Source{"plain": nil, "TLS": newSource(t)} {
		t.Run(name, func(t *testing.T) {
			m, _, address := serve(t, 0, source)
			client := newClient(t, Options{TLS: source})
			p := client.Peer(address)
			info, err := p.Info(t.Context())
			require.NoError(t, err)
			require.Equal(t, someInfo, info)
			require.NoError(t, p.HandOver(t.Context(), ""))
			require.EqualError(t, p.Remove(t.Context(), "n9"), "no member n9")
			for _, size := range []int{0, MaxChunkBytes} {
				chunk, err := p.Chunk(t.Context(), ChunkRequest{Offset: int64(size)})
				require.NoError(t, err)
				require.Len(t, chunk, size)
			}
			require.ErrorContains(t, p.Remove(t.Context(), string(make([]byte, maxRequestBytes))), "the limit is")

			sent := []Envelope{envelope(1), envelope(2, nil, []byte("x")), envelope(4, bytes.Repeat([]byte("big"), 1<<20))}
			for _, e := range sent {
				client.Send(address, e)
			}
			for _, want := range sent {
				got := <-m.mail
				require.True(t, proto.Equal(want.Message, got.Message))
				require.Equal(t, Envelope{Group: want.Group, Health: want.Health, Message: got.Message}, got)
			}
			require.NoError(t, client.Close())
			require.Equal(t, ID(7), <-m.gone)
		})
	}
}

func TestOnlyTheGroupsCertificatesAreLetIn(t *testing.T) {
	ours, theirs := newSource(t), newSource(t)
	_, _, address := serve(t, 0, ours)
	presenting := func(certs []tls.Certificate) pki.Source {
		config := ours().Clone()
		config.Certificates = certs
		return func() *tls.Config { return config }
	}
	for _, source := range []pki.Source{theirs, presenting(nil), presenting(theirs().Certificates)} {
		_, err := newClient(t, Options{TLS: source}).Peer(address).Info(t.Context())
		require.Error(t, err)
	}
	_, err := newClient(t, Options{}).Peer(address).Info(t.Context())
	require.Error(t, err)

	_, err = Listen(netip.MustParseAddrPort("0.0.0.0:0"), Options{})
	require.ErrorContains(t, err, "needs mutual TLS")
	require.ErrorIs(t, onlyLoopback("tcp", "192.0.2.1:7700", nil), ErrNeedsTLS)
}

func TestWebPagesAndOtherVersionsAreRefused(t *testing.T) {
	_, _, address := serve(t, 0, nil)
	for want, changes := range map[int][]func(*http.Request){
		http.StatusOK: {func(*http.Request) {}},
		http.StatusForbidden: {
			func(r *http.Request) { r.Host = "rebound.example" },
			func(r *http.Request) { r.Header.Set("Origin", "null") },
			func(r *http.Request) { r.Header.Del(versionHeader) },
			func(r *http.Request) { r.Header.Set(versionHeader, "2") },
		},
		http.StatusBadRequest: {func(r *http.Request) { r.Body, r.ContentLength = http.NoBody, 0 }},
	} {
		for _, change := range changes {
			post, err := newPost(t.Context(), address, "info", None{})
			require.NoError(t, err)
			change(post)
			response, err := newClient(t, Options{}).calls.RoundTrip(post)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			require.Equal(t, want, response.StatusCode)
		}
	}
}

func sendUntilDelivered(client *Client, address string, m *member) {
	for len(m.mail) == 0 {
		client.Send(address, envelope(1))
		time.Sleep(5 * time.Millisecond)
	}
}

func TestMailResumesAfterARestart(t *testing.T) {
	m, s, address := serve(t, 0, nil)
	client := newClient(t, Options{})
	sendUntilDelivered(client, address, m)
	require.NoError(t, s.Close())
	m, _, _ = serve(t, s.Port(), nil)
	sendUntilDelivered(client, address, m)
	require.Equal(t, "g", (<-m.mail).Group)
}

func TestASilentConnectionIsGivenUp(t *testing.T) {
	t.Parallel()
	m, _, address := serve(t, 0, nil)
	conn, err := raftStream.Open(t.Context(), newClient(t, Options{}), address, None{})
	require.NoError(t, err)
	defer conn.Close()
	w := bufio.NewWriter(conn)
	require.NoError(t, errors.Join(writeEnvelope(w, envelope(1)), w.Flush()))
	require.Equal(t, ID(7), <-m.gone)
}

func TestASilentMemberIsHungUpOn(t *testing.T) {
	t.Parallel()
	_, s, address := serve(t, 0, nil)
	ended := make(chan struct{}, 10)
	Stream[None]("mute").Handle(s, func(context.Context, None) (func(net.Conn), error) {
		return func(conn net.Conn) {
			_, _ = io.Copy(io.Discard, conn)
			ended <- struct{}{}
		}, nil
	})
	s.mux.HandleFunc("POST "+pki.Name+"/raft", func(w http.ResponseWriter, r *http.Request) {
		r.URL.Path = "/mute"
		s.mux.ServeHTTP(w, r)
	})
	newClient(t, Options{}).Send(address, envelope(1))
	<-ended
}

func FuzzDecodeEnvelope(f *testing.F) {
	encode := func(t testing.TB, e Envelope) []byte {
		var out bytes.Buffer
		w := bufio.NewWriter(&out)
		require.NoError(t, errors.Join(writeEnvelope(w, e), w.Flush()))
		return out.Bytes()[4:]
	}
	f.Add(encode(f, envelope(1, []byte("abc"), nil)))
	f.Fuzz(func(t *testing.T, frame []byte) {
		if e, err := decodeEnvelope(frame); err == nil {
			again, err := decodeEnvelope(encode(t, e))
			require.NoError(t, err)
			require.Equal(t, e.dataBytes(), again.dataBytes())
		}
	})
}
