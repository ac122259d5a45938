package cli_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/client/clienttest"
	"github.com/millrace/millrace/dataplane/config"
)

func TestMembers(t *testing.T) {
	t.Parallel()
	certs := filepath.Join(t.TempDir(), "certs")
	require.NoError(t, execute(t.Context(), nil, "certs", certs).err)
	group := clienttest.StartGroup(t, 3, func(c *config.Config) { c.PeerTLS = config.PeerTLSIn(certs) })
	members := func(at int, args ...string) outcome {
		return shell{t, group[at].Peer}.try("", append([]string{"members", "--peer-certs", certs}, args...)...)
	}
	eventually := func(want string, try func() outcome) {
		require.EventuallyWithT(t, func(t *assert.CollectT) { require.Regexp(t, want, try().stdout) }, time.Minute, 50*time.Millisecond)
	}
	for at := range group {
		eventually(`^NAME +ROLE +STATE +LAG +ADDRESS\n(n\d +(leader|follower) +current +0 +127\S+\n){3}$`, func() outcome { return members(at) })
	}
	require.Regexp(t, `^n2 leads`, members(0, "handover", "n2").stdout)
	require.Regexp(t, `^n[01] leads`, members(2, "handover").stdout)
	eventually(`Term +\d+\n(Member n\d +\w+, current, lag 0\n){3}`, func() outcome { return shell{t, group[2].HTTP}.try("", "status") })

	shell{t, group[2].NameServer}.run("a\nb\n", "send", "t")
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		var digests []struct {
			Index  uint64
			Digest string
		}
		require.NoError(t, json.Unmarshal([]byte(members(1, "digest", "-o", "json").stdout), &digests))
		require.Len(t, digests, 3)
		require.NotEmpty(t, digests[0].Digest)
		require.Equal(t, digests[:2], digests[1:])
	}, time.Minute, 50*time.Millisecond)

	require.ErrorContains(t, members(0, "remove", "n7").err, `no member is named "n7"`)
	require.ErrorContains(t, members(0, "handover", "n7").err, `no member is named "n7"`)
	require.Error(t, shell{t, group[0].Peer}.try("", "members").err)

	// A leader that is removed hands over first.
	require.NoError(t, members(0, "handover", "n1").err)
	require.Regexp(t, `^Removed n1`, members(1, "remove", "n1").stdout)
	eventually(`(?s)Ready +false.*Removed`, func() outcome { return shell{t, group[1].HTTP}.try("", "status") })
	require.NotContains(t, members(0).stdout, "n1")
	group[2].Stop()
	require.ErrorContains(t, members(0, "digest").err, "n2 gave no digest")
}

func TestCertsRenewsUnderTheSameCA(t *testing.T) {
	dir := t.TempDir()
	read := func(name string) []byte {
		content, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		return content
	}
	require.NoError(t, execute(t.Context(), nil, "certs", dir).err)
	ca, cert := read("ca.crt"), read("tls.crt")
	require.NoError(t, execute(t.Context(), nil, "certs", dir).err)
	require.Equal(t, ca, read("ca.crt"))
	require.NotEqual(t, cert, read("tls.crt"))
	key, err := os.Stat(filepath.Join(dir, "tls.key"))
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), key.Mode())

	require.NoError(t, os.Remove(filepath.Join(dir, "ca.key")))
	require.ErrorContains(t, execute(t.Context(), nil, "certs", dir).err, "renewing needs both files")
	require.Equal(t, ca, read("ca.crt"))
}

func TestMistakesInPeersNameTheFix(t *testing.T) {
	for peers, want := range map[string]string{
		"n0=127.0.5.1,n0=127.0.5.2":      "a name of its own",
		"127.0.5.1":                      "must be NAME=HOST",
		"n1=127.0.5.1, n2=127.0.5.2":     "must be one of the peers, n1, n2",
		"n0=127.0.5.1,n1=127.0.5.1:7700": "have the same address",
		"n0=127.0.5.1:x":                 "is not a host",
		"n0=127.0.5.1,n1=n1.invalid":     "millrace certs DIR",
	} {
		require.ErrorContains(t, execute(t.Context(), nil, "run", "--data-dir", t.TempDir(), "--peers", peers).err, want)
	}
}
