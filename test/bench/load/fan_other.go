//go:build !linux

package load

import (
	"errors"
	"net"
)

// DialMany needs epoll.
func DialMany(string, int, bool) (net.Conn, error) { return nil, errors.ErrUnsupported }
