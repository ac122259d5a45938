package sql92

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

var (
	equal    = [3]bool{false, true, false}
	atMost   = [3]bool{true, true, false}
	atLeast  = [3]bool{false, true, true}
	orderOps = map[string][3]bool{"<": {true, false, false}, "<=": atMost, ">": {false, false, true}, ">=": atLeast}
	textOps  = map[string]func(value, part []byte) bool{"CONTAINS": bytes.Contains, "STARTSWITH": bytes.HasPrefix, "ENDSWITH": bytes.HasSuffix}
	keywords = []string{"AND", "OR", "NOT", "BETWEEN", "IN", "IS", "NULL", "TRUE", "FALSE", "CONTAINS", "STARTSWITH", "ENDSWITH"}
)

// Parse reads a condition. An error says what was expected, and where.
func Parse(source string) (*Condition, error) {
	if len(source) > MaxBytes {
		return nil, fmt.Errorf("the condition has %d bytes, and the limit is %d", len(source), MaxBytes)
	}
	p := parser{scanner: scanner{source: source}}
	p.next()
	root := p.or()
	if p.token != "" {
		p.expected("AND, OR or the end")
	}
	if p.err != nil {
		return nil, p.err
	}
	return &Condition{text: source, root: root}, nil
}

// parser keeps its first error, after which it is at the end, so that every rule returns.
type parser struct {
	scanner
	depth int
	err   error
}

func (p *parser) expected(what string) {
	if p.err == nil {
		found := "the end"
		if p.token != "" {
			found = fmt.Sprintf("%.40q", p.token)
		}
		p.err = fmt.Errorf("expected %s at byte %d of the condition, and found %s", what, p.end-len(p.token)+1, found)
	}
	p.token, p.end = "", len(p.source)
}

func (p *parser) accept(word string) bool {
	found := strings.EqualFold(p.token, word)
	if found {
		p.next()
	}
	return found
}

func (p *parser) require(word string) {
	if !p.accept(word) {
		p.expected(word)
	}
}

func (p *parser) or() node  { return p.junction("OR", yes, p.and) }
func (p *parser) and() node { return p.junction("AND", no, p.not) }

func (p *parser) junction(word string, decisive truth, term func() node) node {
	first := term()
	if !strings.EqualFold(p.token, word) {
		return first
	}
	j := junction{decisive: decisive, terms: []node{first}}
	for p.accept(word) {
		j.terms = append(j.terms, term())
	}
	return j
}

func (p *parser) not() node {
	if p.depth > MaxDepth {
		p.expected(fmt.Sprintf("at most %d levels of nesting", MaxDepth))
	}
	p.depth++
	defer func() { p.depth-- }()
	switch {
	case p.accept("NOT"):
		return negation{p.not()}
	case p.accept("("):
		defer p.require(")")
		return p.or()
	}
	return p.predicate(p.operand())
}

func (p *parser) predicate(left operand) node {
	if holds, ok := orderOps[p.token]; ok {
		p.next()
		return p.order(left, holds)
	}
	switch {
	case p.accept("="):
		return &comparison{left, p.operand(), equal}
	case p.accept("<>"):
		return negation{&comparison{left, p.operand(), equal}}
	case p.accept("IS"):
		defer p.require("NULL")
		if p.accept("NOT") {
			return negation{&absence{left}}
		}
		return &absence{left}
	case p.accept("NOT"):
		test := p.test(left)
		if test == nil {
			p.expected("BETWEEN, IN, CONTAINS, STARTSWITH or ENDSWITH")
		}
		return negation{test}
	}
	if test := p.test(left); test != nil {
		return test
	}
	if left.kind == text || left.kind == numeric {
		p.expected("a comparison")
	}
	return &comparison{left, operand{kind: boolean, literal: []byte("true")}, equal}
}

// test returns nil if none follows.
func (p *parser) test(left operand) node {
	if has, ok := textOps[strings.ToUpper(p.token)]; ok {
		if p.next(); !isText(p.token) {
			p.expected("quoted text")
		}
		part := p.operand().literal
		return &textTest{left, func(value []byte) bool { return has(value, part) }}
	}
	switch {
	case p.accept("BETWEEN"):
		low := p.order(left, atLeast)
		p.require("AND")
		return junction{decisive: no, terms: []node{low, p.order(left, atMost)}}
	case p.accept("IN"):
		return p.list(left)
	}
	return nil
}

// order refuses text, because '10' < '9' is never what was meant.
func (p *parser) order(left operand, holds [3]bool) node {
	if isText(p.token) || isTruth(p.token) || left.kind == text || left.kind == boolean {
		p.expected("numbers or properties to compare")
	}
	return &comparison{left, p.operand(), holds}
}

// list looks text up in a set, since such lists can be long.
func (p *parser) list(left operand) node {
	texts := map[string]bool{}
	anyOf := junction{decisive: yes, terms: []node{&textTest{left, func(value []byte) bool { return texts[string(value)] }}}}
	p.require("(")
	for more := true; more; more = p.accept(",") {
		if item := p.operand(); item.kind == text {
			texts[string(item.literal)] = true
		} else {
			anyOf.terms = append(anyOf.terms, &comparison{left, item, equal})
		}
	}
	p.require(")")
	return anyOf
}

func (p *parser) operand() (o operand) {
	sign := ""
	if p.token == "-" || p.token == "+" {
		sign = p.token
		p.next()
	}
	switch token := p.token; {
	case isNumber(token):
		o = operand{kind: numeric, literal: []byte(sign + strings.TrimRight(token, "lL"))}
		if _, err := strconv.ParseFloat(string(o.literal), 64); err != nil {
			p.expected("a number")
		}
	case sign != "":
		p.expected("a number")
	case isText(token):
		o = operand{kind: text, literal: []byte(strings.ReplaceAll(token[1:len(token)-1], "''", "'"))}
	case isTruth(token):
		o = operand{kind: boolean, literal: []byte(token)}
	case isName(token) && !slices.Contains(keywords, strings.ToUpper(token)):
		o = operand{kind: property, name: token}
	default:
		p.expected("a property, a number or quoted text")
	}
	p.next()
	return o
}

func isTruth(token string) bool {
	return strings.EqualFold(token, "TRUE") || strings.EqualFold(token, "FALSE")
}
