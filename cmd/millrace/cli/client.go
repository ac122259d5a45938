package cli

import (
	"errors"

	"github.com/millrace/millrace/dataplane/client"
)

// clientConfig is how the commands that send and consume reach the server.
func (s *server) clientConfig() (client.Config, error) {
	user, userErr := s.credentials()
	secure, tlsErr := s.tlsConfig()
	return client.Config{Server: s.String(), Key: user.Key, Secret: string(user.Secret), TLS: secure}, errors.Join(userErr, tlsErr)
}
