package catalogue

import (
	"cmp"
	"slices"
	"time"
)

// Directory lists groups, tombstones included, by name and then by the strength of
// their claim to it. It is replaced, and never changed in place.
type Directory []Group

func (d Directory) with(g Group) Directory {
	d = append(slices.DeleteFunc(slices.Clone(d), func(old Group) bool { return old.ID == g.ID }), g)
	slices.SortFunc(d, func(a, b Group) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.claim(), b.claim()), cmp.Compare(a.JoinedAt, b.JoinedAt), cmp.Compare(a.ID, b.ID))
	})
	return d
}

// claim is lowest for a group that may hold messages, whatever the clocks say.
func (g Group) claim() int { return [...]int{Active: 0, Draining: 0, Joining: 1, Removed: 2}[g.State] }

// Find returns the group that has a UUID.
func (d Directory) Find(id string) (Group, bool) {
	return d.first(func(g Group) bool { return g.ID == id })
}

// Named returns the group that holds a name.
func (d Directory) Named(name string) (Group, bool) {
	return d.first(func(g Group) bool { return g.Name == name && g.State != Removed })
}

func (d Directory) first(match func(Group) bool) (Group, bool) {
	if i := slices.IndexFunc(d, match); i >= 0 {
		return d[i], true
	}
	return Group{}, false
}

// Present returns the groups that are not removed.
func (d Directory) Present() Directory {
	return slices.DeleteFunc(slices.Clone(d), func(g Group) bool { return g.State == Removed })
}

// Serving returns the groups that routes may list: one for each name, active or draining.
func (d Directory) Serving() (serving Directory) {
	for i, g := range d {
		if (g.State == Active || g.State == Draining) && (i == 0 || d[i-1].Name != g.Name) {
			serving = append(serving, g)
		}
	}
	return serving
}

// ShortestRetention is that of the group that gives up soonest on a silent consumer.
func (d Directory) ShortestRetention() (shortest time.Duration) {
	for _, g := range d.Present() {
		if shortest == 0 || g.Retention < shortest {
			shortest = g.Retention
		}
	}
	return shortest
}
