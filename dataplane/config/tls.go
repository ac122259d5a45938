package config

import (
	"errors"
	"fmt"
	"strings"
)

// TLSMode says which connections a client port takes.
type TLSMode string

// The modes.
const (
	TLSDisabled   TLSMode = "disabled"
	TLSPermissive TLSMode = "permissive"
	TLSRequired   TLSMode = "required"
)

// TLS protects the RocketMQ and QMQ ports, and HTTP.
type TLS struct {
	// Mode is permissive by default if there is a certificate.
	Mode TLSMode `yaml:"mode,omitempty"`
	// Cert and Key name PEM files. Cert holds the chain, the server's own first.
	Cert string `yaml:"cert,omitempty"`
	Key  string `yaml:"key,omitempty"`
}

// Effective returns the mode that applies.
func (t TLS) Effective() TLSMode {
	switch {
	case t.Mode != "":
		return TLSMode(strings.ToLower(string(t.Mode)))
	case t.Cert != "" || t.Key != "":
		return TLSPermissive
	default:
		return TLSDisabled
	}
}

func (t TLS) validate() error {
	switch mode := t.Effective(); {
	case mode == TLSDisabled:
		return nil
	case mode != TLSPermissive && mode != TLSRequired:
		return fmt.Errorf("tls.mode is %q, and must be disabled, permissive or required", t.Mode)
	case t.Cert == "" || t.Key == "":
		return errors.New("TLS needs both tls.cert and tls.key (--tls-cert and --tls-key)")
	default:
		return nil
	}
}
