package relay

import (
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/transport"
	"github.com/millrace/millrace/dataplane/transport/transporttest"
)

// echo is a protocol whose requests are a kind and an ID, and whose replies repeat them.
type echo struct {
	open func(*Visit) transport.Session
}

func ask(kind Kind, id uint64) []byte { return binary.BigEndian.AppendUint64([]byte{byte(kind)}, id) }
func idOf(payload []byte) uint64      { return binary.BigEndian.Uint64(payload[1:]) }

func (echo) Origin(transport.Conn) Origin               { return Origin{} }
func (e echo) Serve(v *Visit) transport.Session         { return e.open(v) }
func (echo) IsWrite(payload []byte) bool                { return Kind(payload[0]) == Write }
func (echo) Reply(payload []byte) (Reply, bool)         { return Reply{ID: idOf(payload), OK: true}, true }
func (echo) Refuse(Origin, []byte, error) []byte        { return nil }
func (echo) Redirect([]byte) []byte                     { return nil }
func (echo) Again(frame []byte, _ time.Duration) []byte { return frame }

func (echo) Request(payload []byte) (Request, error) {
	return Request{Kind: Kind(payload[0]), ID: idOf(payload)}, nil
}

type sessionFunc func(payload []byte) error

func (f sessionFunc) Frame(payload []byte) error { return f(payload) }
func (sessionFunc) Drained()                     {}
func (sessionFunc) Closed(transport.Reason)      {}

func newRelay(open func(*Visit) transport.Session) *Relay {
	return New(env.Env{Clock: clockwork.NewRealClock()}, Options{Name: "echo", Protocol: echo{open}, WriteHold: time.Hour})
}

func noTerm() func() { return func() {} }

// Terms come and go while a client talks, and some sessions leave their calls unanswered.
func TestEveryRequestIsAnsweredOnceAndInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var mu sync.Mutex
		var deaf, disorder bool
		var once []uint64 // the writes and notices that sessions have taken
		r := newRelay(func(v *Visit) transport.Session {
			mu.Lock()
			defer mu.Unlock()
			deaf, last := deaf, uint64(0)
			return sessionFunc(func(payload []byte) error {
				mu.Lock()
				defer mu.Unlock()
				kind, id := Kind(payload[0]), idOf(payload)
				if kind != Greeting {
					disorder, last = disorder || id <= last, id
				}
				if kind == Write || kind == Notice {
					once = append(once, id)
				}
				if kind == Write {
					v.Writes.Queue(transport.AppendFrame(nil, payload))
				} else if kind == Greeting || kind != Notice && !deaf {
					v.Queue(transport.AppendFrame(nil, payload))
				}
				return nil
			})
		})
		lead := func(answering bool) {
			r.Follow(peer.Member{})
			mu.Lock()
			deaf = !answering
			mu.Unlock()
			r.Lead(noTerm)
		}
		conn := transporttest.NewConn()
		link := r.Open(conn)
		var id uint64
		var wantReplies, wantOnce []uint64
		say := func(kind Kind) {
			id++
			if kind != Notice {
				wantReplies = append(wantReplies, id)
			}
			if kind == Write || kind == Notice {
				wantOnce = append(wantOnce, id)
			}
			require.NoError(t, conn.Deliver(link, ask(kind, id)))
		}
		t.Repeat(map[string]func(*rapid.T){
			"say":    func(t *rapid.T) { say(Kind(rapid.IntRange(int(Call), int(Notice)).Draw(t, "kind"))) },
			"lead":   func(t *rapid.T) { lead(rapid.Bool().Draw(t, "answering")) },
			"resign": func(*rapid.T) { r.Follow(peer.Member{}) },
			"wait":   func(*rapid.T) { time.Sleep(50 * time.Microsecond) },
		})
		lead(true)
		say(Write)

		var replies []uint64
		for deadline := time.Now().Add(time.Minute); !slices.Contains(replies, id) && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
			for _, reply := range conn.Take() {
				replies = append(replies, idOf(reply))
			}
		}
		require.ElementsMatch(t, wantReplies, replies)
		mu.Lock()
		require.Equal(t, wantOnce, once)
		require.False(t, disorder)
		mu.Unlock()
		require.Eventually(t, func() bool { return r.requestBytes.Load() == 0 }, time.Minute, time.Millisecond)
		link.Closed(transport.ReasonPeer)
		r.Close()
		require.Zero(t, r.requestBytes.Load()+r.greetingBytes.Load()+r.held.Load())
	})
}

func TestALeadersOwnWritesAreNotCopied(t *testing.T) {
	var got []byte
	r := newRelay(func(*Visit) transport.Session {
		return sessionFunc(func(payload []byte) error {
			got = payload
			return nil
		})
	})
	defer r.Close()
	r.Lead(noTerm)
	link, payload := r.Open(transporttest.NewConn()), ask(Write, 1)
	defer link.Closed(transport.ReasonPeer)
	require.Zero(t, testing.AllocsPerRun(100, func() {
		_ = link.Frame(payload)
		link.Drained()
	}))
	require.Same(t, &payload[0], &got[0])
}

func TestASessionsFaultClosesItsClient(t *testing.T) {
	for want, fault := range map[transport.Reason]sessionFunc{
		transport.ReasonPanic:    func([]byte) error { panic("a bug") },
		transport.ReasonProtocol: func([]byte) error { return errors.New("nonsense") },
	} {
		r := newRelay(func(*Visit) transport.Session { return fault })
		conn := transporttest.NewConn()
		link := r.Open(conn)
		require.NoError(t, conn.Deliver(link, ask(Call, 1)))
		r.Lead(noTerm)
		require.Eventually(t, func() bool { return conn.Reason() == want }, time.Minute, time.Millisecond)
		link.Closed(want)
		r.Close()
	}
}

func TestAllLinksShareOneBudget(t *testing.T) {
	r := newRelay(nil)
	defer r.Close()
	r.requestBytes.Add(maxTotalBytes)
	conn := transporttest.NewConn()
	link := r.Open(conn)
	defer link.Closed(transport.ReasonPeer)
	require.NoError(t, conn.Deliver(link, ask(Call, 1)))
	require.ErrorIs(t, conn.Deliver(link, ask(Write, 2)), ReasonFull)
}
