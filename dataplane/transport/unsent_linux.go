package transport

import "golang.org/x/sys/unix"

// unsentBytes is how much of a socket's output has yet to leave. It does not count what only
// awaits its acknowledgement, which often comes with the peer's next request and no sooner.
func unsentBytes(fd int) (int, error) { return unix.IoctlGetInt(fd, unix.SIOCOUTQNSD) }
