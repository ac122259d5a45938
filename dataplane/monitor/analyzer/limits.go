package analyzer

import (
	"strings"
	"unicode/utf8"
)

// Others stands for the types, names, machines or domains past a limit.
const Others = "OTHERS"

// The limits of one merged report.
const (
	MaxTypes        = 500
	MaxNames        = 10_000
	MaxNamesPerType = 5_000
	MaxMachines     = 2_000
	// MaxCells bounds the pairs of a name and a machine.
	MaxCells = 30_000
)

// The lengths at which text is cut.
const (
	// MaxLabelBytes applies to a domain, a type and a machine.
	MaxLabelBytes = 128
	MaxNameBytes  = 512
)

// Clip returns as much of raw as can affect Clean.
func Clip(raw []byte, maxBytes int) []byte { return raw[:min(len(raw), maxBytes+utf8.UTFMax)] }

// Clean returns a client's text as valid UTF-8 of at most maxBytes.
func Clean(raw []byte, maxBytes int) string {
	const ellipsis = "…"
	text := strings.ToValidUTF8(string(Clip(raw, maxBytes)), "\uFFFD")
	if len(text) <= maxBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxBytes-len(ellipsis)], "") + ellipsis
}

// admission hands out a report's room in order of arrival. Others takes none, so
// merging a report that is already within the limits changes nothing.
type admission struct {
	namesByType map[string]map[string]bool
	names       int
	machines    map[string]bool
	cells       int
}

func newAdmission() admission {
	return admission{namesByType: map[string]map[string]bool{}, machines: map[string]bool{}}
}

// admitName returns the type and name to count under.
func (a *admission) admitName(typ, name string) (string, string) {
	names, known := a.namesByType[typ]
	switch {
	case known || typ == Others && name == Others:
	case len(a.namesByType) == MaxTypes:
		return Others, Others
	default:
		names = map[string]bool{}
		a.namesByType[typ] = names
	}
	if name == Others || names[name] {
		return typ, name
	}
	if len(names) == MaxNamesPerType || a.names == MaxNames {
		return typ, Others
	}
	names[name] = true
	a.names++
	return typ, name
}

// admitCell returns the machine under which to make a new cell.
func (a *admission) admitCell(machine string) string {
	if machine == Others || a.cells == MaxCells || !a.machines[machine] && len(a.machines) == MaxMachines {
		return Others
	}
	a.machines[machine] = true
	a.cells++
	return machine
}
