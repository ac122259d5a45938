package process

import "syscall"

// dieWithParent keeps a panicking or timed-out test from leaving servers behind.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
