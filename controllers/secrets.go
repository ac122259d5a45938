package controllers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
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
	// providedSecret is the owner's, with one certificate for every realm. Its keys are bare parts.
	providedSecret = "millrace-peer-provided"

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
	from, err := p.chooseIssuer(ctx, now)
	if unfit, ok := errors.AsType[*notReadyError](err); ok && p.observeCertificates(ctx) == nil {
		p.fault = unfit // the last certificates still do
		return nil
	} else if err != nil {
		return err
	}
	return p.editRealm(ctx, tlsSecret, func(s realmKeys) error {
		c := s.certificates()
		if err := c.moveTo(from, now); err != nil {
			return err
		}
		s.set(partTrusted, c.trusted)
		s.set(partTrustedSince, c.trustedSince.UTC().AppendFormat(nil, time.RFC3339))
		s.setPair(partCert, partKey, c.pods)
		s.setPair(partOperatorCert, partOperatorKey, c.operator)
		return p.useCertificates(c, now)
	})
}

// chooseIssuer prefers the owner's certificate to a CA of the operator's.
func (p *pass) chooseIssuer(ctx context.Context, now time.Time) (issuer, error) {
	provided, err := p.secrets.get(ctx, p.names.namespace, providedSecret)
	if err != nil {
		return issuer{}, err
	}
	if provided.ResourceVersion != "" {
		from, err := providedIssuer(provided.Data[partTrusted], pki.Pair{Cert: provided.Data[partCert], Key: provided.Data[partKey]}, now)
		if err != nil {
			return from, notReady(v1alpha1.ReasonInvalidCertificate,
				"Secret %s cannot be used: correct its %s, %s and %s, or delete it to have certificates generated%s", providedSecret, partTrusted, partCert, partKey, refusal(err))
		}
		return from, nil
	}
	var ca pki.Pair
	err = p.editRealm(ctx, caSecret, func(s realmKeys) (err error) {
		ca, err = renewCA(s.pair(partCert, partKey), now)
		s.setPair(partCert, partKey, ca)
		return err
	})
	return ownIssuer(ca, now), err
}

// observeCertificates takes the realm's certificates as they are.
func (p *pass) observeCertificates(ctx context.Context) error {
	secret, err := p.secrets.get(ctx, p.names.namespace, tlsSecret)
	if err != nil {
		return err
	}
	if err := p.useCertificates(realmKeys{secret.Data, p.server.realm()}.certificates(), time.Now()); err != nil {
		return notReady(v1alpha1.ReasonInvalidCertificate, "Secret %s has no certificate for these pods%s", tlsSecret, refusal(err))
	}
	return nil
}

func (p *pass) useCertificates(c certificates, now time.Time) (err error) {
	if cert, _ := fresh(c.pods, now); cert != nil {
		p.status.CertificateExpiresAt = &metav1.Time{Time: cert.NotAfter}
	}
	p.credentials, err = pki.Config(c.trusted, c.operator, now)
	return err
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
			return !realms[realm]
		})
		return edit(realmKeys{secret.Data, p.server.realm()})
	})
}

func (p *pass) listRealms(ctx context.Context) (map[string]bool, error) {
	var groups v1alpha1.BrokerGroupList
	var sets v1alpha1.AnalyzerSetList
	options := []client.ListOption{client.InNamespace(p.names.namespace), client.UnsafeDisableDeepCopy}
	err := errors.Join(p.client.List(ctx, &groups, options...), p.client.List(ctx, &sets, options...))
	realms := make(map[string]bool, len(groups.Items)+len(sets.Items))
	for _, group := range groups.Items {
		realms[group.Spec.Cluster] = true
	}
	for _, set := range sets.Items {
		realms[analyzerRealm(set.Name)] = true
	}
	return realms, err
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

func (k realmKeys) certificates() certificates {
	c := certificates{trusted: k.get(partTrusted), pods: k.pair(partCert, partKey), operator: k.pair(partOperatorCert, partOperatorKey)}
	_ = c.trustedSince.UnmarshalText(k.get(partTrustedSince)) // without it, long enough ago
	return c
}
