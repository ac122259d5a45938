// Package pki issues and loads the certificates with which members, the operator and
// the CLI prove themselves on the peer port. Whoever has one from the CA may do
// everything there, so the CA must sign nothing else.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"time"
)

// Name is in every certificate in place of a host, so that members can move and be
// reached through any address. No DNS server resolves it.
const Name = "peer.millrace.invalid"

const (
	// CALifetime is how long a CA is valid. No certificate outlives its CA.
	CALifetime = 20 * 365 * 24 * time.Hour
	// clockSkew backdates certificates for machines whose clocks are behind.
	clockSkew = time.Hour
)

// Pair is a certificate and its private key, in PEM.
type Pair struct{ Cert, Key []byte }

// NewCA returns a new certificate authority.
func NewCA(now time.Time) (Pair, error) {
	return sign(&x509.Certificate{
		Subject:   pkix.Name{CommonName: "Millrace peer CA"},
		NotBefore: now.Add(-clockSkew), NotAfter: now.Add(CALifetime),
		KeyUsage: x509.KeyUsageCertSign,
		IsCA:     true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}, nil)
}

// Issue returns a certificate from ca that is good as both client and server.
func Issue(ca Pair, now time.Time, lifetime time.Duration) (Pair, error) {
	issuer, err := tls.X509KeyPair(ca.Cert, ca.Key)
	if err != nil {
		return Pair{}, fmt.Errorf("reading the CA: %w", err)
	}
	return sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: Name}, DNSNames: []string{Name},
		NotBefore: now.Add(-clockSkew), NotAfter: now.Add(min(lifetime, issuer.Leaf.NotAfter.Sub(now))),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, &issuer)
}

// sign makes a key and its certificate, which signs itself if issuer is nil.
func sign(template *x509.Certificate, issuer *tls.Certificate) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return Pair{}, err
	}
	keyBytes, err := x509.MarshalPKCS8PrivateKey(key)
	return Pair{
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyBytes}),
	}, err
}
