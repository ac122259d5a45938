// Package glob matches names against the patterns that owners write in
// configuration. Unlike path.Match it gives "/", "[" and "?" no meaning, because
// topics and domains may contain them.
package glob

import "strings"

// Set is a list of patterns in which "*" stands for any run of characters.
type Set []string

// Match reports whether any pattern matches the whole of name.
func (s Set) Match(name string) bool {
	for _, pattern := range s {
		if match(pattern, name) {
			return true
		}
	}
	return false
}

func match(pattern, name string) bool {
	literal, pattern, starred := strings.Cut(pattern, "*")
	if !starred {
		return name == literal
	}
	name, ok := strings.CutPrefix(name, literal)
	for ok {
		if literal, pattern, starred = strings.Cut(pattern, "*"); !starred {
			return strings.HasSuffix(name, literal)
		}
		_, name, ok = strings.Cut(name, literal)
	}
	return false
}
