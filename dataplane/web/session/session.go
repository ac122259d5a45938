// Package session keeps who is signed in to the console.
//
// A session is in the memory of the server that began it, and the others ask that one over the peer
// port. So signing out ends every copy of its token, and a token tells nothing of the user's secret:
//
//	random | . | the keeper's peer address, in hex | . | HMAC-SHA256 of that address under the peer key, in hex
//
// The signature keeps a token from making a server dial an address of the visitor's choice.
package session

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

const (
	// Duration is how long a session lasts.
	Duration = 12 * time.Hour
	// maxPerUser is where a user's new session ends the oldest.
	maxPerUser = 100
	askTimeout = 2 * time.Second
)

// Options say how servers share their sessions. With the zero value each keeps its own to itself.
type Options struct {
	Port  *peer.Server
	Peers *peer.Client
	// Address is that of Port, as the others dial it.
	Address string
	// PeerKey reads the private key that the servers have in common.
	PeerKey func() ([]byte, error)
}

// Keeper may be called by any goroutine.
type Keeper struct {
	opts   Options
	policy access.Policy
	clock  clockwork.Clock

	mu       sync.Mutex
	sessions map[id]session
	byUser   map[string][]id // oldest first
}

// id is the digest of a token's random part, so that the time of a lookup tells nothing.
type id [sha256.Size]byte

type session struct {
	key, secret string
	end         time.Time
}

type request struct {
	ID  id
	End bool
}

const callKeeper = peer.Call[request, string]("console/session")

// NewKeeper returns one without sessions, and has it answer the other servers.
func NewKeeper(clock clockwork.Clock, policy access.Policy, opts Options) *Keeper {
	k := &Keeper{opts: opts, policy: policy, clock: clock, sessions: map[id]session{}, byUser: map[string][]id{}}
	if opts.Port != nil {
		callKeeper.Handle(opts.Port, func(_ context.Context, r request) (string, error) { return k.answer(r), nil })
	}
	return k
}

// Begin returns the token of a new session, for a user who has proved to hold the key's secret.
func (k *Keeper) Begin(key, secret string) (token string) {
	token = rand.Text()
	begun := id(sha256.Sum256([]byte(token)))
	k.mu.Lock()
	k.sessions[begun] = session{key, secret, k.clock.Now().Add(Duration)}
	if k.byUser[key] = append(k.byUser[key], begun); len(k.byUser[key]) > maxPerUser {
		k.drop(k.byUser[key][0])
	}
	k.mu.Unlock()
	return token + "." + k.signed(k.opts.Address)
}

// User returns the key of a token's user, or "" if its session has ended or its keeper does not answer.
func (k *Keeper) User(ctx context.Context, token string) string {
	key, _ := k.ask(ctx, token, false)
	return key
}

// End fails if the session's keeper does not answer.
func (k *Keeper) End(ctx context.Context, token string) error {
	_, err := k.ask(ctx, token, true)
	return err
}

func (k *Keeper) ask(ctx context.Context, token string, end bool) (key string, err error) {
	random, keeper, _ := strings.Cut(token, ".")
	r := request{sha256.Sum256([]byte(random)), end}
	if key = k.answer(r); key != "" || keeper == "" {
		return key, nil
	}
	inHex, _, _ := strings.Cut(keeper, ".")
	address, _ := hex.DecodeString(inHex) // or the signature will not match
	if !hmac.Equal([]byte(keeper), []byte(k.signed(string(address)))) {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return callKeeper.Do(ctx, k.opts.Peers, string(address), r)
}

// signed is empty on a server that has no peer key.
func (k *Keeper) signed(address string) string {
	if k.opts.PeerKey == nil {
		return ""
	}
	key, err := k.opts.PeerKey()
	if err != nil {
		return ""
	}
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s %s", callKeeper, address)
	return fmt.Sprintf("%x.%x", address, mac.Sum(nil))
}

func (k *Keeper) answer(r request) (key string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	s, found := k.sessions[r.ID]
	if !found {
		return ""
	}
	if _, secret, _ := k.policy.Credentials([]byte(s.key)); secret != s.secret || !k.clock.Now().Before(s.end) {
		k.drop(r.ID)
		return ""
	}
	if r.End {
		k.drop(r.ID)
	}
	return s.key
}

// drop needs mu.
func (k *Keeper) drop(ended id) {
	key := k.sessions[ended].key
	delete(k.sessions, ended)
	k.byUser[key] = slices.DeleteFunc(k.byUser[key], func(other id) bool { return other == ended })
}
