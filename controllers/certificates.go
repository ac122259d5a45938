package controllers

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/replica/peer/pki"
)

const (
	// certificateLifetime leaves a year in which pods do without the operator.
	certificateLifetime = 2 * 365 * 24 * time.Hour
	// spreadTime is ample for every kubelet to have passed a Secret's change to its pods.
	spreadTime = time.Hour
)

// certificates are what a cluster's CA has issued.
type certificates struct {
	// trusted holds the CA's certificate, and its forerunner's until that is no longer used.
	trusted []byte
	// trustedSince is when the CA was added to it.
	trustedSince   time.Time
	pods, operator pki.Pair
}

// fresh returns pair's certificate if it fits its key and has half of its life to go.
func fresh(pair pki.Pair, now time.Time) (*x509.Certificate, bool) {
	parsed, err := tls.X509KeyPair(pair.Cert, pair.Key)
	if err != nil {
		return nil, false
	}
	cert := parsed.Leaf
	return cert, cert.NotAfter.Sub(now) > cert.NotAfter.Sub(cert.NotBefore)/2
}

func renewCA(ca pki.Pair, now time.Time) (pki.Pair, error) {
	if cert, ok := fresh(ca, now); ok && cert.IsCA {
		return ca, nil
	}
	return pki.NewCA(now)
}

// renew moves towards fresh certificates from ca. Pods see a change at different times, so a
// new CA comes in three steps, spreadTime apart: it is trusted, it is used, and the old one is
// dropped. Only a certificate that is already useless is replaced out of turn.
func (c *certificates) renew(ca pki.Pair, now time.Time) error {
	if !bytes.Contains(c.trusted, ca.Cert) {
		c.trusted, c.trustedSince = slices.Concat(ca.Cert, c.trusted), now
	}
	trustedFor, reissued := now.Sub(c.trustedSince), false
	for _, pair := range []*pki.Pair{&c.pods, &c.operator} {
		_, useless := pki.Config(c.trusted, *pair, now)
		_, fromOther := pki.Config(ca.Cert, *pair, now)
		if _, ok := fresh(*pair, now); useless == nil && (ok && fromOther == nil || trustedFor < spreadTime) {
			continue
		}
		var err error
		if *pair, err = pki.Issue(ca, now, certificateLifetime); err != nil {
			return err
		}
		reissued = true
	}
	switch {
	case bytes.Equal(c.trusted, ca.Cert):
	case reissued && trustedFor >= spreadTime:
		c.trustedSince = now.Add(-spreadTime) // however late this step was, the next waits its turn
	case trustedFor >= 2*spreadTime:
		c.trusted = ca.Cert
	}
	return nil
}
