// Package sql92 is the subset of SQL's WHERE clause with which consumers choose
// messages by their properties:
//
//	or         and {OR and}
//	and        not {AND not}
//	not        NOT not | "(" or ")" | predicate
//	predicate  operand [ ("=" | "<>" | "<" | "<=" | ">" | ">=") operand
//	                   | IS [NOT] NULL
//	                   | [NOT] BETWEEN operand AND operand
//	                   | [NOT] IN "(" literal {"," literal} ")"
//	                   | [NOT] (CONTAINS | STARTSWITH | ENDSWITH) text ]
//	operand    property | literal
//	literal    text | number | TRUE | FALSE
//
// Keywords take any letter case. A property is text, read as a number or a truth value
// when it is compared with one. If it is absent or cannot be read so, the comparison is
// unknown, and only a condition that is true matches.
package sql92

import (
	"bytes"
	"cmp"
	"math"
	"strconv"
)

// Limits on a condition.
const (
	MaxBytes = 16 << 10
	// MaxDepth counts nested parentheses and NOTs.
	MaxDepth = 64
)

// Row is what a condition is asked about.
type Row interface {
	// Property returns nil or nothing for a property that is absent.
	Property(name string) []byte
}

// Condition is a parsed clause. Any goroutine may use it.
type Condition struct {
	text string
	root node
}

// String returns the text that was parsed.
func (c *Condition) String() string { return c.text }

// Matches reports whether the condition is true of row.
func (c *Condition) Matches(row Row) bool { return c.root.of(row) == yes }

// truth is ordered so that AND is the minimum and OR the maximum.
type truth int8

const (
	no truth = iota - 1
	unknown
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

type node interface{ of(Row) truth }

type negation struct{ node }

func (n negation) of(row Row) truth { return -n.node.of(row) }

// junction is an AND, which a no decides, or an OR, which a yes does.
type junction struct {
	decisive truth
	terms    []node
}

func (j junction) of(row Row) truth {
	result := -j.decisive
	for _, term := range j.terms {
		switch term.of(row) {
		case j.decisive:
			return j.decisive
		case unknown:
			result = unknown
		}
	}
	return result
}

// kind says how two values are compared. The later of their kinds counts.
type kind uint8

const (
	property kind = iota
	text
	numeric
	boolean
)

// operand is a literal, or the property called name.
type operand struct {
	kind    kind
	name    string
	literal []byte
}

func (o *operand) value(row Row) (_ []byte, present bool) {
	if o.kind != property {
		return o.literal, true
	}
	value := row.Property(o.name)
	return value, len(value) > 0
}

// comparison is true for the orders in holds, which is indexed by cmp.Compare plus 1.
type comparison struct {
	left, right operand
	holds       [3]bool
}

func (c *comparison) of(row Row) truth {
	left, hasLeft := c.left.value(row)
	right, hasRight := c.right.value(row)
	if !hasLeft || !hasRight {
		return unknown
	}
	switch max(c.left.kind, c.right.kind) {
	case numeric:
		order, ok := compareNumbers(string(left), string(right))
		if !ok {
			return unknown
		}
		return truthOf(c.holds[order+1])
	case boolean:
		return truthOf(c.holds[1] == (isTrue(left) == isTrue(right)))
	default:
		return truthOf(c.holds[bytes.Compare(left, right)+1])
	}
}

func isTrue(value []byte) bool { return bytes.EqualFold(value, []byte("true")) }

// compareNumbers keeps whole numbers exact, since ids are often beyond a float's 53 bits.
func compareNumbers(left, right string) (order int, ok bool) {
	if l, err := strconv.ParseInt(left, 10, 64); err == nil {
		if r, err := strconv.ParseInt(right, 10, 64); err == nil {
			return cmp.Compare(l, r), true
		}
	}
	l, leftErr := strconv.ParseFloat(left, 64)
	r, rightErr := strconv.ParseFloat(right, 64)
	return cmp.Compare(l, r), leftErr == nil && rightErr == nil && !math.IsNaN(l) && !math.IsNaN(r)
}

type absence struct{ operand }

func (a *absence) of(row Row) truth {
	_, present := a.value(row)
	return truthOf(!present)
}

// textTest asks something of a value that is present.
type textTest struct {
	operand
	passes func(value []byte) bool
}

func (t *textTest) of(row Row) truth {
	if value, present := t.value(row); present {
		return truthOf(t.passes(value))
	}
	return unknown
}
