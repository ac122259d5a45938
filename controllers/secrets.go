package controllers

import (
	"bytes"
	"context"
	"errors"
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

// A realm is the pods that trust each other: a cluster's, or an AnalyzerSet's. A namespace has two
// Secrets for all its realms, because RBAC can then keep the operator from every other Secret.
// Each key is a realm's name, a dot and one of the parts below.
const (
	caSecret  = "millrace-peer-ca"
	tlsSecret = "millrace-peer-tls"

	partCert, partKey                 = "tls.crt", "tls.key" // the CA's in one Secret, the pods' in the other
	partOperatorCert, partOperatorKey = "operator.crt", "operator.key"
	partTrusted                       = "ca.crt"
	partTrustedSince                  = "ca.since"

	certsVolume = "millrace-peer"
	certsMount  = "/etc/" + certsVolume
)

// mountCertificates gives a pod its own realm's certificate, and nothing else of the Secret.
func mountCertificates(pod *corev1.PodSpec, realm string) {
	files := config.PeerTLSIn("")
	mountSecret(pod, certsVolume, corev1.SecretVolumeSource{SecretName: tlsSecret, Items: []corev1.KeyToPath{
		{Key: realm + "." + partTrusted, Path: files.CA},
		{Key: realm + "." + partCert, Path: files.Cert},
		{Key: realm + "." + partKey, Path: files.Key},
	}})
}

// ensureCertificates issues whatever the realm lacks or must renew. Each group of a cluster
// does so, and the API server's version check picks one winner.
func (p *pass) ensureCertificates(ctx context.Context) error {
	now := time.Now()
	var ca pki.Pair
	err := p.editRealm(ctx, caSecret, func(s realmKeys) (err error) {
		ca, err = renewCA(s.pair(partCert, partKey), now)
		s.setPair(partCert, partKey, ca)
		return err
	})
	if err != nil {
		return err
	}
	return p.editRealm(ctx, tlsSecret, func(s realmKeys) error {
		c := certificates{trusted: s.get(partTrusted), pods: s.pair(partCert, partKey), operator: s.pair(partOperatorCert, partOperatorKey)}
		_ = c.trustedSince.UnmarshalText(s.get(partTrustedSince)) // without it, long enough ago
		if err := c.renew(ca, now); err != nil {
			return err
		}
		s.set(partTrusted, c.trusted)
		s.set(partTrustedSince, c.trustedSince.UTC().AppendFormat(nil, time.RFC3339))
		s.setPair(partCert, partKey, c.pods)
		s.setPair(partOperatorCert, partOperatorKey, c.operator)
		p.credentials, err = pki.Config(c.trusted, c.operator, now)
		return err
	})
}

// editRealm lets edit change this realm's keys, and drops those of realms that have no object.
func (p *pass) editRealm(ctx context.Context, name string, edit func(realmKeys) error) error {
	return p.editSecret(ctx, name, func(secret *corev1.Secret) error {
		if secret.Labels[labelManagedBy] != operatorName {
			return fmt.Errorf("Secret %s: %w by something else: remove that", name, errNameTaken) //nolint:staticcheck // the kind's name
		}
		// Listed after the Secret was read, so that no object with keys in it is too new to be seen.
		realms, err := p.listRealms(ctx)
		if err != nil {
			return err
		}
		maps.DeleteFunc(secret.Data, func(key string, _ []byte) bool {
			realm, _, _ := strings.Cut(key, ".")
			return !slices.Contains(realms, realm)
		})
		return edit(realmKeys{secret.Data, p.server.realm()})
	})
}

func (p *pass) listRealms(ctx context.Context) (realms []string, _ error) {
	var groups v1alpha1.BrokerGroupList
	var sets v1alpha1.AnalyzerSetList
	options := []client.ListOption{client.InNamespace(p.names.namespace), client.UnsafeDisableDeepCopy}
	err := errors.Join(p.client.List(ctx, &groups, options...), p.client.List(ctx, &sets, options...))
	for _, group := range groups.Items {
		realms = append(realms, group.Spec.Cluster)
	}
	for _, set := range sets.Items {
		realms = append(realms, analyzerRealm(set.Name))
	}
	return realms, err
}

// editSecret creates or updates a Secret, if edit changes its data. The Secret has no owner, and so outlives its users.
func (p *pass) editSecret(ctx context.Context, name string, edit func(*corev1.Secret) error) error {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: p.names.namespace, Name: name}}
	err := p.uncached.Get(ctx, client.ObjectKeyFromObject(secret), secret)
	missing := apierrors.IsNotFound(err)
	if missing {
		secret.Labels = map[string]string{labelName: "millrace", labelManagedBy: operatorName}
	} else if err != nil {
		return err
	}
	before := secret.Data
	secret.Data = map[string][]byte{}
	maps.Copy(secret.Data, before)
	switch err := edit(secret); {
	case err != nil || maps.EqualFunc(before, secret.Data, bytes.Equal):
		return err
	case missing:
		return p.client.Create(ctx, secret)
	default:
		p.filesChanged = true
		return p.client.Update(ctx, secret)
	}
}

// realmKeys is one realm's share of a Secret's data.
type realmKeys struct {
	data  map[string][]byte
	realm string
}

func (k realmKeys) get(part string) []byte { return k.data[k.realm+"."+part] }

func (k realmKeys) set(part string, value []byte) { k.data[k.realm+"."+part] = value }

func (k realmKeys) pair(cert, key string) pki.Pair {
	return pki.Pair{Cert: k.get(cert), Key: k.get(key)}
}

func (k realmKeys) setPair(cert, key string, pair pki.Pair) {
	k.set(cert, pair.Cert)
	k.set(key, pair.Key)
}
