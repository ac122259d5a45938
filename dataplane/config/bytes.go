package config

import (
	"bytes"
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
)

// Bytes is a size that people write as 50Gi, 500MB or a plain number.
type Bytes int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Bytes) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	// The library drops commas, which would make 1,5Gi ten times too much.
	if err != nil || n > math.MaxInt64 || bytes.ContainsRune(text, ',') {
		return fmt.Errorf("%q is not a size such as 50Gi, 1.5Gi or 500MB", text)
	}
	*b = Bytes(n)
	return nil
}
