package controllers

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/replica/peer/pki"
)

func requireTrust(t *testing.T, by, of certificates, now time.Time) {
	t.Helper()
	for _, pair := range []pki.Pair{of.pods, of.operator} {
		_, err := pki.Config(by.trusted, pair, now)
		require.NoError(t, err)
	}
}

func TestRenewalNeverPartsPodsThatSeeItLate(t *testing.T) {
	const year = 365 * 24 * time.Hour
	for name, test := range map[string]struct {
		after, step time.Duration
		loseCA      bool
	}{
		"old certificate":            {after: year, step: 10 * time.Minute},
		"deleted CA":                 {step: 10 * time.Minute, loseCA: true},
		"operator that is seldom up": {step: 5 * spreadTime, loseCA: true},
	} {
		t.Run(name, func(t *testing.T) {
			now := time.Now()
			var c certificates
			ca, err := renewCA(pki.Pair{}, now)
			require.NoError(t, err)
			require.NoError(t, c.moveTo(ownIssuer(ca, now), now))
			first := c
			if now = now.Add(test.after); test.loseCA {
				ca = pki.Pair{}
			}

			for range 20 {
				before := c
				for range 2 { // passes follow each other before any pod has seen the first
					ca, err = renewCA(ca, now)
					require.NoError(t, err)
					require.NoError(t, c.moveTo(ownIssuer(ca, now), now))
				}
				requireTrust(t, before, c, now)
				requireTrust(t, c, before, now)
				now = now.Add(test.step)
			}
			require.NotEqual(t, first.pods, c.pods)
			require.NotEqual(t, first.operator, c.operator)
			require.Equal(t, ca.Cert, c.trusted)
		})
	}
}

func TestExpiredCAIsReplacedAtOnce(t *testing.T) {
	var ca pki.Pair
	var c certificates
	for _, now := range []time.Time{time.Now(), time.Now().Add(2 * pki.CALifetime)} {
		var err error
		ca, err = renewCA(ca, now)
		require.NoError(t, err)
		require.NoError(t, c.moveTo(ownIssuer(ca, now), now))
		requireTrust(t, c, c, now)
	}
}

func TestThreeHundredRealmsFitInOneSecretWhileTheirCAsChange(t *testing.T) {
	var c certificates
	now := time.Now()
	for range 2 {
		ca, err := renewCA(pki.Pair{}, now)
		require.NoError(t, err)
		require.NoError(t, c.moveTo(ownIssuer(ca, now), now))
	}
	realm := len(time.RFC3339) + len(c.trusted) + len(c.pods.Cert) + len(c.pods.Key) + len(c.operator.Cert) + len(c.operator.Key)
	t.Log(realm, "bytes a realm")
	require.Less(t, 300*realm, corev1.MaxSecretSize)
}

func TestEachClusterHasItsOwnCertificates(t *testing.T) {
	ns := newNamespace(t)
	a := ns.runGroup("a", `{replicas: 1, cluster: One_1}`)
	b := ns.runGroup("b", `{replicas: 1, cluster: two}`)

	// mounted returns what a group's pods are given.
	mounted := func(g *group) (ca []byte, own pki.Pair) {
		volume := g.sts.Spec.Template.Spec.Volumes[1].Secret
		files := map[string][]byte{}
		for _, item := range volume.Items {
			files[certsMount+"/"+item.Path] = get[corev1.Secret](ns, volume.SecretName).Data[item.Key]
		}
		paths := ns.config(g.sts.Name).PeerTLS
		require.Len(t, files, 3)
		return files[paths.CA], pki.Pair{Cert: files[paths.Cert], Key: files[paths.Key]}
	}
	caOfA, ownOfA := mounted(a)
	_, ownOfB := mounted(b)
	_, err := pki.Config(caOfA, ownOfA, time.Now())
	require.NoError(t, err)
	_, err = pki.Config(caOfA, ownOfB, time.Now())
	require.Error(t, err)

	b.delete()
	b.awaitGone()
	require.NoError(t, kube.Delete(t.Context(), get[corev1.Secret](ns, tlsSecret)))
	ns.eventually(func(c *assert.CollectT) {
		_, renewed := mounted(a)
		_, err := pki.Config(caOfA, renewed, time.Now())
		require.NoError(c, err, "running pods accept it")
		require.Len(c, get[corev1.Secret](ns, caSecret).Data, 2, "the other cluster's keys are dropped")
	})
	a.requireKept(0)
}

func TestSomebodyElsesSecretIsLeftAlone(t *testing.T) {
	ns := newNamespace(t)
	require.NoError(t, kube.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ns.name, Name: caSecret}}))
	ns.apply(broker, "a", `{}`)
	ns.awaitReady(broker, "a", v1alpha1.ReasonNameTaken, caSecret)
	require.Empty(t, get[corev1.Secret](ns, caSecret).Data)
}
