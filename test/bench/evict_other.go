//go:build !linux

package main

import "errors"

func evict(string, int) error          { return errors.ErrUnsupported }
func diskBytesRead(int) (int64, error) { return 0, errors.ErrUnsupported }
