// Package catalogue is what the broker groups of a cluster share: the groups, the
// topics and the subscriptions.
//
// There is no master copy. Two versions of an entry are joined by a rule that is
// commutative, associative and idempotent, so copies that have seen the same entries
// are equal, whatever the order and however often. Each copy also numbers its own
// changes, so that another can ask for just those that it has not had.
package catalogue

import (
	"bytes"
	"cmp"
	"iter"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// Revision numbers the changes to one group's copy. It means nothing in another.
type Revision uint64

// Catalogue is one copy. The zero value is empty. Its owner keeps readers and writers apart.
type Catalogue struct {
	items map[Key]*item
	// history is in order of revision. Items that are superseded stay for a while.
	history   []*item
	head      Revision
	sum       uint64
	directory Directory
}

type item struct {
	// entry is nil once it has been superseded.
	entry    Entry
	revision Revision
}

// Head returns the revision of the last change.
func (c *Catalogue) Head() Revision { return c.head }

// Sum is the same for copies that hold the same entries.
func (c *Catalogue) Sum() uint64 { return c.sum }

// Directory returns the groups.
func (c *Catalogue) Directory() Directory { return c.directory }

// Find returns the entry that has the key of like.
func Find[E Entry](c *Catalogue, like E) (found E, ok bool) {
	if it := c.items[like.Key()]; it != nil {
		found, ok = it.entry.(E)
	}
	return found, ok
}

// Preview returns what Merge would.
func (c *Catalogue) Preview(e Entry) (joined Entry, changed bool) {
	it := c.items[e.Key()]
	if it == nil {
		return e, true
	}
	joined = it.entry.join(e)
	return joined, !bytes.Equal(joined.encode(nil), it.entry.encode(nil))
}

// Merge joins e with the entry of its key, and returns the result. A change is the new Head.
func (c *Catalogue) Merge(e Entry) (joined Entry, changed bool) {
	if joined, changed = c.Preview(e); changed {
		c.head++
		c.put(joined, c.head)
	}
	return joined, changed
}

func (c *Catalogue) put(e Entry, revision Revision) {
	if c.items == nil {
		c.items = map[Key]*item{}
	}
	c.Forget(e.Key())
	it := &item{entry: e, revision: revision}
	c.items[e.Key()], c.history = it, append(c.history, it)
	c.sum ^= xxhash.Sum64(e.encode(nil))
	if g, ok := e.(Group); ok {
		c.directory = c.directory.with(g)
	}
}

// Forget drops a subscription from this copy alone.
func (c *Catalogue) Forget(key Key) {
	it := c.items[key]
	if it == nil {
		return
	}
	c.sum ^= xxhash.Sum64(it.entry.encode(nil))
	it.entry = nil
	if delete(c.items, key); len(c.history) > 2*len(c.items) {
		c.history = slices.DeleteFunc(c.history, func(it *item) bool { return it.entry == nil })
	}
}

// After yields, in order, the entries whose last change came after a revision.
func (c *Catalogue) After(revision Revision) iter.Seq2[Revision, Entry] {
	return func(yield func(Revision, Entry) bool) {
		first, _ := slices.BinarySearchFunc(c.history, revision+1, func(it *item, r Revision) int { return cmp.Compare(it.revision, r) })
		for _, it := range c.history[first:] {
			if it.entry != nil && !yield(it.revision, it.entry) {
				return
			}
		}
	}
}

// Saved is an entry as a checkpoint holds it.
type Saved struct {
	Entry    Entry
	Revision Revision
}

// Restore returns the copy that had these entries, in any order, and this head.
func Restore(head Revision, saved []Saved) Catalogue {
	c := Catalogue{head: head}
	slices.SortFunc(saved, func(a, b Saved) int { return cmp.Compare(a.Revision, b.Revision) })
	for _, s := range saved {
		c.put(s.Entry, s.Revision)
	}
	return c
}
