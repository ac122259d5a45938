package session_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/web/session"
)

func TestSessionsEndByAgeAndByNumber(t *testing.T) {
	clock := clockwork.NewFakeClock()
	policy := access.NewPolicy(netip.IPv4Unspecified(), config.Access{Users: []config.User{{Key: "ann", Secret: "secret-1"}, {Key: "bob", Secret: "secret-2"}}})
	// It has no peer client, and must not try to follow a token.
	k := session.NewKeeper(clock, policy, session.Options{})
	bob, first, second := k.Begin("bob", "secret-2"), k.Begin("ann", "secret-1"), k.Begin("ann", "secret-1")
	for range 99 {
		k.Begin("ann", "secret-1")
	}
	clock.Advance(session.Duration - time.Second)
	require.Equal(t, []string{"bob", "", "ann"}, []string{k.User(t.Context(), bob), k.User(t.Context(), first), k.User(t.Context(), second)})
	clock.Advance(time.Second)
	require.Empty(t, k.User(t.Context(), bob))
}

func TestATokenLeadsOnlyWhereThePeerKeySays(t *testing.T) {
	keeper := func(peerKey string) *session.Keeper {
		return session.NewKeeper(clockwork.NewFakeClock(), access.Policy{}, session.Options{
			Address: "127.0.0.1:1", PeerKey: func() ([]byte, error) { return []byte(peerKey), nil },
		})
	}
	require.NoError(t, keeper("ours").End(t.Context(), keeper("theirs").Begin("ann", "secret-1")))
}
