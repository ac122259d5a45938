package pki_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/replica/peer/pki"
)

func issue(t *testing.T, lifetime time.Duration) (ca, own pki.Pair) {
	ca, err := pki.NewCA(time.Now())
	require.NoError(t, err)
	own, err = pki.Issue(ca, time.Now(), lifetime)
	require.NoError(t, err)
	return ca, own
}

func TestConfigNamesWhatDoesNotFit(t *testing.T) {
	ca, own := issue(t, time.Hour)
	otherCA, other := issue(t, time.Hour)
	for _, c := range []struct {
		ca    []byte
		own   pki.Pair
		later time.Duration
		want  string
	}{
		{ca: nil, own: own, want: "holds no certificate"},
		{ca: otherCA.Cert, own: own, want: "unknown authority"},
		{ca: ca.Cert, own: pki.Pair{Cert: own.Cert, Key: other.Key}, want: "does not match"},
		{ca: ca.Cert, own: own, later: 2 * time.Hour, want: "expired"},
		{ca: ca.Cert, own: ca, want: pki.Name},
	} {
		_, err := pki.Config(c.ca, c.own, time.Now().Add(c.later))
		require.ErrorContains(t, err, c.want)
	}
	_, err := pki.Config(append(otherCA.Cert, ca.Cert...), own, time.Now())
	require.NoError(t, err)
}

func TestFilesAreReloadedOnceTheyFit(t *testing.T) {
	dir := t.TempDir()
	write := func(name string, content []byte) string {
		path := filepath.Join(dir, name)
		require.NoError(t, os.WriteFile(path, content, 0o600))
		return path
	}
	synctest.Test(t, func(t *testing.T) {
		ca, own := issue(t, time.Hour)
		source, err := pki.Load(logr.Discard(), write("ca", ca.Cert), write("cert", own.Cert), write("key", own.Key))
		require.NoError(t, err)
		validFor := func() time.Duration {
			time.Sleep(time.Minute)
			return time.Until(source().Certificates[0].Leaf.NotAfter)
		}
		renewed, err := pki.Issue(ca, time.Now(), 2*pki.CALifetime)
		require.NoError(t, err)
		write("cert", renewed.Cert)
		require.Equal(t, 59*time.Minute, validFor())
		write("key", renewed.Key)
		require.Equal(t, pki.CALifetime-2*time.Minute, validFor())
	})
}
