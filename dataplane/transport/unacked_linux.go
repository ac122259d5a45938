package transport

import "golang.org/x/sys/unix"

// unackedBytes is how much of a socket's output its peer has yet to acknowledge.
func unackedBytes(fd int) (int, error) { return unix.IoctlGetInt(fd, unix.SIOCOUTQ) }
