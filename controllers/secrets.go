package controllers

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/replica/peer/pki"
)

// A namespace has two Secrets for all its clusters, because RBAC can then keep the operator
// from every other Secret. Each key is a cluster's name, a dot and one of the parts below.
const (
	caSecret  = "millrace-peer-ca"
	tlsSecret = "millrace-peer-tls"

	partCert, partKey                 = "tls.crt", "tls.key" // the CA's in one Secret, the pods' in the other
	partOperatorCert, partOperatorKey = "operator.crt", "operator.key"
	partTrusted                       = "ca.crt"
	partTrustedSince                  = "ca.since"

	certsVolume = "peer-tls"
	certsMount  = "/etc/millrace-peer"
)

// buildCertsVolume gives a pod its own cluster's certificate, and nothing else of the Secret.
func buildCertsVolume(cluster string) corev1.Volume {
	files := config.PeerTLSIn("")
	return corev1.Volume{Name: certsVolume, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{
		SecretName:  tlsSecret,
		DefaultMode: new(int32(0o440)),
		Items: []corev1.KeyToPath{
			{Key: cluster + "." + partTrusted, Path: files.CA},
			{Key: cluster + "." + partCert, Path: files.Cert},
			{Key: cluster + "." + partKey, Path: files.Key},
		},
	}}}
}

// ensureCertificates issues whatever the cluster lacks or must renew. Each of its groups
// does so, and the API server's version check picks one winner.
func (g *brokerGroup) ensureCertificates(ctx context.Context) error {
	now := time.Now()
	var ca pki.Pair
	err := g.editSecret(ctx, caSecret, func(s clusterKeys) (err error) {
		ca, err = renewCA(s.pair(partCert, partKey), now)
		s.setPair(partCert, partKey, ca)
		return err
	})
	if err != nil {
		return err
	}
	return g.editSecret(ctx, tlsSecret, func(s clusterKeys) error {
		c := certificates{trusted: s.get(partTrusted), pods: s.pair(partCert, partKey), operator: s.pair(partOperatorCert, partOperatorKey)}
		_ = c.trustedSince.UnmarshalText(s.get(partTrustedSince)) // without it, long enough ago
		if err := c.renew(ca, now); err != nil {
			return err
		}
		s.set(partTrusted, c.trusted)
		s.set(partTrustedSince, c.trustedSince.UTC().AppendFormat(nil, time.RFC3339))
		s.setPair(partCert, partKey, c.pods)
		s.setPair(partOperatorCert, partOperatorKey, c.operator)
		g.credentials, err = pki.Config(c.trusted, c.operator, now)
		return err
	})
}

// editSecret lets edit change this cluster's keys, and drops those of clusters that have no group.
func (g *brokerGroup) editSecret(ctx context.Context, name string, edit func(clusterKeys) error) error {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: g.Namespace, Name: name}}
	err := g.uncached.Get(ctx, client.ObjectKeyFromObject(secret), secret)
	missing := apierrors.IsNotFound(err)
	switch {
	case missing:
		secret.Labels = map[string]string{labelName: "millrace", labelManagedBy: operatorName}
	case err != nil:
		return err
	case secret.Labels[labelManagedBy] != operatorName:
		return fmt.Errorf("Secret %s: %w by something else: remove that", name, errNameTaken) //nolint:staticcheck // the kind's name
	}

	// Listed after the Secret was read, so that no group with keys in it is too new to be seen.
	var groups v1alpha1.BrokerGroupList
	if err := g.client.List(ctx, &groups, client.InNamespace(g.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	data := map[string][]byte{}
	for key, value := range secret.Data {
		cluster, _, _ := strings.Cut(key, ".")
		if slices.ContainsFunc(groups.Items, func(group v1alpha1.BrokerGroup) bool { return group.Spec.Cluster == cluster }) {
			data[key] = value
		}
	}
	if err := edit(clusterKeys{data, g.Spec.Cluster}); err != nil || maps.EqualFunc(data, secret.Data, bytes.Equal) {
		return err
	}
	secret.Data = data
	if missing {
		return g.client.Create(ctx, secret)
	}
	return g.client.Update(ctx, secret)
}

// clusterKeys is one cluster's share of a Secret's data.
type clusterKeys struct {
	data    map[string][]byte
	cluster string
}

func (k clusterKeys) get(part string) []byte { return k.data[k.cluster+"."+part] }

func (k clusterKeys) set(part string, value []byte) { k.data[k.cluster+"."+part] = value }

func (k clusterKeys) pair(cert, key string) pki.Pair {
	return pki.Pair{Cert: k.get(cert), Key: k.get(key)}
}

func (k clusterKeys) setPair(cert, key string, pair pki.Pair) {
	k.set(cert, pair.Cert)
	k.set(key, pair.Key)
}
