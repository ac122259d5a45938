// Package names has the rule by which QMQ's and RocketMQ's clients reach the same topics and groups.
//
// QMQ's names usually have dots, which RocketMQ's Java client refuses. It allows a vertical
// bar, which hardly anybody uses. So the two are one character, and the bar is what is stored.
package names

import "strings"

// Canonical returns a name, or a pattern of names, as it is stored.
func Canonical(name string) string { return strings.ReplaceAll(name, ".", "|") }

// AppendCanonical is Canonical without allocating.
func AppendCanonical(dst, name []byte) []byte {
	for _, c := range name {
		if c == '.' {
			c = '|'
		}
		dst = append(dst, c)
	}
	return dst
}

// Pair follows the prefix in the name of a topic that holds a QMQ group's failures on one topic, which has no "@".
func Pair(group, topic string) string { return group + "@" + topic }
