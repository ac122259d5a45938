//go:build !linux

package way

func yieldThread() {}
