package store

import (
	"fmt"
	"hash/crc32"
	"slices"
	"sort"
	"strings"

	"github.com/millrace/millrace/dataplane/broker/sql92"
	"github.com/millrace/millrace/dataplane/codec"
)

// tagMask has two bits set for each tag of a message. It sits in the consumer
// log, so that most messages that a filter rejects are never read.
type tagMask uint32

func maskOfTag(tag []byte) tagMask {
	hash := crc32.Checksum(tag, castagnoli)
	return 1<<(hash%32) | 1<<(hash/32%32)
}

func maskOf(tags Tags) (mask tagMask) {
	for tag := range tags.All() {
		mask |= maskOfTag(tag)
	}
	return mask
}

// Filter chooses messages, by tag or by a condition. It never changes, and the zero Filter chooses all.
type Filter struct {
	// tags are sorted.
	tags []string
	// every is set if a message needs all of several tags.
	every     bool
	masks     []tagMask
	condition *sql92.Condition
}

// AnyTag chooses the messages that have one of tags, or all if there are none.
func AnyTag(tags ...string) Filter {
	f := Filter{tags: slices.Compact(slices.Sorted(slices.Values(tags)))}
	for _, tag := range f.tags {
		f.masks = append(f.masks, maskOfTag([]byte(tag)))
	}
	return f
}

// AllTags chooses the messages that have every one of tags.
func AllTags(tags ...string) Filter {
	f := AnyTag(tags...)
	f.every = len(f.tags) > 1
	return f
}

// Where chooses the messages of which a condition in SQL92 is true, or all if it is blank or "*".
func Where(condition string) (f Filter, err error) {
	if !choosesAll(condition) {
		f.condition, err = sql92.Parse(condition)
	}
	return f, err
}

func choosesAll(expression string) bool {
	expression = strings.TrimSpace(expression)
	return expression == "" || expression == "*"
}

// The languages of a Selector. One with none is a list of tags too.
const (
	// LanguageTags is tags with "||" between them, or "*".
	LanguageTags = "TAG"
	LanguageSQL  = "SQL92"
)

// Filter parses the selector.
func (s Selector) Filter() (Filter, error) {
	switch {
	case s.Language == LanguageSQL:
		return Where(s.Expression)
	case s.Language != LanguageTags && s.Language != "":
		return Filter{}, fmt.Errorf("a filter is of type %s or %s, and not %.20q", LanguageTags, LanguageSQL, s.Language)
	case choosesAll(s.Expression):
		return Filter{}, nil
	}
	var tags []string
	for tag := range strings.SplitSeq(s.Expression, "||") {
		if tag = strings.TrimSpace(tag); tag != "" {
			tags = append(tags, tag)
		}
	}
	return AnyTag(tags...), nil
}

func (f Filter) mayMatch(mask tagMask) bool {
	return len(f.masks) == 0 || slices.ContainsFunc(f.masks, func(wanted tagMask) bool { return mask&wanted == wanted })
}

// Matches reports whether the filter chooses m.
func (f Filter) Matches(m *Message) bool {
	if f.condition != nil {
		return f.condition.Matches(&row{m.ID, m.Tags, m.Properties, m.Pairs()})
	}
	if f.every {
		return !slices.ContainsFunc(f.tags, m.Tags.lacks)
	}
	for tag := range m.Tags.All() {
		if f.Names(string(tag)) {
			return true
		}
	}
	return len(f.tags) == 0
}

func (t Tags) lacks(wanted string) bool {
	for tag := range t.All() {
		if string(tag) == wanted {
			return false
		}
	}
	return true
}

// Names reports whether tag is one of the filter's.
func (f Filter) Names(tag string) bool {
	i := sort.Search(len(f.tags), func(i int) bool { return f.tags[i] >= tag })
	return i < len(f.tags) && f.tags[i] == tag
}

// row is a message as a condition sees it. It is a copy, so that no Message escapes to the heap.
type row struct {
	id         []byte
	tags       Tags
	properties Properties
	pairs      Pairs
}

func (r *row) Property(name string) []byte {
	switch name {
	case "UNIQ_KEY":
		return r.id
	case "TAGS":
		for first := range r.tags.All() {
			return first
		}
	}
	if value := r.pairs.Get(name); value != nil {
		return value
	}
	return r.properties.Get(name)
}

func (f Filter) text() string {
	if f.condition == nil {
		return ""
	}
	return f.condition.String()
}

// Equal reports whether two filters have the same tags, in any order, or the same condition.
func (f Filter) Equal(g Filter) bool {
	return slices.Equal(f.tags, g.tags) && f.every == g.every && f.text() == g.text()
}

// Covers reports whether f is known to choose all that g does. Conditions are not looked into.
func (f Filter) Covers(g Filter) bool {
	if len(f.tags) == 0 || len(g.tags) == 0 || f.every {
		return f.Equal(Filter{}) || f.Equal(g)
	}
	return !slices.ContainsFunc(g.tags, func(tag string) bool { return !f.Names(tag) })
}

// Encode appends the filter. Equal ones give the same bytes.
//
//	condition | every | count | tag...
func (f Filter) Encode(w codec.Writer) codec.Writer {
	w = w.Text(f.text()).Bool(f.every).Uint(uint64(len(f.tags)))
	for _, tag := range f.tags {
		w = w.Text(tag)
	}
	return w
}

// DecodeFilter reads what Encode wrote. If that is malformed, so is r.
func DecodeFilter(r *codec.Reader) Filter {
	f, err := Where(r.Text())
	if err != nil {
		r.Fail()
	}
	choose := AnyTag
	if r.Bool() {
		choose = AllTags
	}
	var tags []string
	for count := r.Uint(); count > 0 && r.Err() == nil; count-- {
		tags = append(tags, r.Text())
	}
	if len(tags) > 0 {
		return choose(tags...)
	}
	return f
}
