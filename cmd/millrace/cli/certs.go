package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/replica/peer/pki"
)

// certLifetime is long because nothing renews a standalone group's certificate.
const certLifetime = 10 * 365 * 24 * time.Hour

func newCerts() *cobra.Command {
	return &cobra.Command{
		Use:   "certs DIR",
		Short: "Write the certificates that a group needs beyond loopback",
		Long:  "Write a CA and a certificate for the peer port into DIR.\nIf DIR has a CA already, that is kept and the certificate is renewed.",
		Args:  arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := args[0]
			files, caKey := config.PeerTLSIn(dir), filepath.Join(dir, "ca.key")
			if err := os.MkdirAll(dir, 0o700); err != nil {
				return err
			}
			ca, err := ensureCA(files.CA, caKey)
			if err != nil {
				return err
			}
			own, err := pki.Issue(ca, time.Now(), certLifetime)
			if err != nil {
				return err
			}
			if err := writePair(own, files.Cert, files.Key); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Copy %s, %s and %s to a directory on every member, and name it with --peer-certs.\n"+
				"They give full control of the group. %s is needed only to renew them.\n", files.CA, files.Cert, files.Key, caKey)
			return nil
		},
	}
}

// ensureCA never replaces a CA, or half of one: running members would no longer be trusted.
func ensureCA(certFile, keyFile string) (pki.Pair, error) {
	cert, certErr := os.ReadFile(certFile)
	key, keyErr := os.ReadFile(keyFile)
	if errors.Is(certErr, fs.ErrNotExist) && errors.Is(keyErr, fs.ErrNotExist) {
		ca, err := pki.NewCA(time.Now())
		if err != nil {
			return ca, err
		}
		return ca, writePair(ca, certFile, keyFile)
	}
	if err := errors.Join(certErr, keyErr); err != nil {
		return pki.Pair{}, fmt.Errorf("renewing needs both files of the CA, and a new CA needs an empty directory: %w", err)
	}
	return pki.Pair{Cert: cert, Key: key}, nil
}

func writePair(pair pki.Pair, certFile, keyFile string) error {
	return errors.Join(os.WriteFile(keyFile, pair.Key, 0o600), os.WriteFile(certFile, pair.Cert, 0o644))
}
