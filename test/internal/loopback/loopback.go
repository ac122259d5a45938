// Package loopback hands out loopback addresses, so that many servers can use their
// default ports on one machine.
package loopback

import (
	"fmt"
	"net"
)

// claimPort is held open on each address in use. The kernel then arbitrates
// between processes, and frees the claims of one that dies.
const claimPort = "7699"

// Claim reserves an address in 127.0.4.0/24 until release is called.
func Claim() (host string, release func(), err error) { return ClaimIn(4) }

// ClaimIn is Claim for 127.0.block.0/24.
func ClaimIn(block byte) (host string, release func(), err error) {
	for i := 1; i < 255; i++ {
		host = fmt.Sprintf("127.0.%d.%d", block, i)
		var claim net.Listener
		if claim, err = net.Listen("tcp", net.JoinHostPort(host, claimPort)); err == nil {
			return host, func() { claim.Close() }, nil
		}
	}
	return "", nil, fmt.Errorf("no free address in 127.0.%d.0/24: %w", block, err)
}
