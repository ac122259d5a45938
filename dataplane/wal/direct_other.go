//go:build !linux

package wal

import "github.com/cockroachdb/pebble/v2/vfs"

func bypassPageCache(vfs.File) {}

func preferHugePages([]byte) {}
