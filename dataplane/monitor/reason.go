package monitor

import (
	"errors"

	"github.com/millrace/millrace/dataplane/monitor/tree"
)

// Reason says why a frame is in no report. The text is stored, and shown in status
// and metrics.
type Reason string

// The reasons.
const (
	TooLarge      Reason = "too_large"
	CutShort      Reason = "cut_short"
	DiskFull      Reason = "disk_full"
	UnknownFormat Reason = "unknown_format"
	Malformed     Reason = "malformed"
	TooManyNodes  Reason = "too_many_nodes"
	NoDomain      Reason = "no_domain"
	Excluded      Reason = "excluded"
	TooLate       Reason = "too_late"
	FromFuture    Reason = "future"

	accepted Reason = ""
)

var reasons = []Reason{
	TooLarge, CutShort, DiskFull, UnknownFormat, Malformed, TooManyNodes, NoDomain, Excluded, TooLate, FromFuture,
}

func decodeReason(err error) Reason {
	switch {
	case errors.Is(err, tree.ErrUnknownFormat):
		return UnknownFormat
	case errors.Is(err, tree.ErrTooManyNodes):
		return TooManyNodes
	}
	return Malformed
}
