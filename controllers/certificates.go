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

// issuer is where certificates come from.
type issuer struct {
	// roots are the CAs that vouch for them.
	roots []byte
	issue func() (pki.Pair, error)
	// current reports whether one of them needs no renewal.
	current func(pki.Pair) bool
}

func ownIssuer(ca pki.Pair, now time.Time) issuer {
	return issuer{
		roots: ca.Cert,
		issue: func() (pki.Pair, error) { return pki.Issue(ca, now, certificateLifetime) },
		current: func(pair pki.Pair) bool {
			_, ok := fresh(pair, now)
			return ok
		},
	}
}

// providedIssuer hands out the owner's certificate, who renews it.
func providedIssuer(roots []byte, own pki.Pair, now time.Time) (issuer, error) {
	_, err := pki.Config(roots, own, now)
	return issuer{
		roots:   slices.Concat(bytes.TrimSpace(roots), []byte("\n")), // another may follow
		issue:   func() (pki.Pair, error) { return own, nil },
		current: func(pair pki.Pair) bool { return bytes.Equal(pair.Cert, own.Cert) },
	}, err
}

// moveTo moves towards an issuer's current certificates. Pods see a change at different times, so a
// new CA comes in three steps, spreadTime apart: it is trusted, it is used, and the old one is
// dropped. Only a certificate that is already useless is replaced out of turn.
func (c *certificates) moveTo(from issuer, now time.Time) error {
	if !bytes.Contains(c.trusted, from.roots) {
		c.trusted, c.trustedSince = slices.Concat(from.roots, c.trusted), now
	}
	// With no forerunner left there is nothing to wait for.
	settled := bytes.Equal(c.trusted, from.roots)
	trustedFor, reissued := now.Sub(c.trustedSince), false
	for _, pair := range []*pki.Pair{&c.pods, &c.operator} {
		if _, fromOther := pki.Config(from.roots, *pair, now); fromOther == nil && from.current(*pair) {
			continue
		}
		if _, useless := pki.Config(c.trusted, *pair, now); useless == nil && !settled && trustedFor < spreadTime {
			continue
		}
		var err error
		if *pair, err = from.issue(); err != nil {
			return err
		}
		reissued = true
	}
	switch {
	case settled:
	case reissued && trustedFor >= spreadTime:
		c.trustedSince = now.Add(-spreadTime) // however late this step was, the next waits its turn
	case trustedFor >= 2*spreadTime:
		c.trusted = from.roots
	}
	return nil
}
