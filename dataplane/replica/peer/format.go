package peer

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Formats number what servers write to disk and say to each other. A release reads every format
// from the first to its highest, and writes the one that the owner has turned on.
const (
	FirstFormat   = 1
	HighestFormat = 1
)

// CheckFormat refuses a format that some server cannot read, given the highest of each by its
// name. That is 0 for one that has not said.
func CheckFormat(format int, highest map[string]int) error {
	if format < FirstFormat {
		return fmt.Errorf("format is %d, and must be at least %d", format, FirstFormat)
	}
	var lacking []string
	for _, name := range slices.Sorted(maps.Keys(highest)) {
		switch known := highest[name]; {
		case format <= max(known, FirstFormat):
		case known == 0:
			lacking = append(lacking, name+" has not said what it reads")
		default:
			lacking = append(lacking, fmt.Sprintf("%s reads only up to %d", name, known))
		}
	}
	if len(lacking) > 0 {
		return fmt.Errorf("format %d cannot be turned on, because %s: upgrade every server first", format, strings.Join(lacking, ", "))
	}
	return nil
}
