package manage

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/names"
	"github.com/millrace/millrace/dataplane/web/api"
)

// maxPage keeps the arithmetic of pages within an int.
const maxPage = 1_000_000

type comparison[T any] func(a, b *T) int

func by[T any, K cmp.Ordered](field func(*T) K) comparison[T] {
	return func(a, b *T) int { return cmp.Compare(field(a), field(b)) }
}

func byTime[T any](field func(*T) time.Time) comparison[T] {
	return func(a, b *T) int { return field(a).Compare(field(b)) }
}

// order is the ways in which a list can be sorted. The usual one also settles ties.
type order[T any] struct {
	usual string
	keys  map[string]comparison[T]
}

// check fills in a query's defaults.
func (o order[T]) check(q *api.ListQuery) error {
	q.Sort, q.Page, q.PerPage = cmp.Or(q.Sort, o.usual), cmp.Or(q.Page, 1), cmp.Or(q.PerPage, api.DefaultPerPage)
	switch q.Search = strings.TrimSpace(q.Search); {
	case o.keys[strings.TrimPrefix(q.Sort, "-")] == nil:
		return invalid("cannot sort by %.64q: use one of %s, after a minus sign for the largest first", q.Sort, strings.Join(slices.Sorted(maps.Keys(o.keys)), ", "))
	case q.Page < 1 || q.Page > maxPage || q.PerPage < 1 || q.PerPage > api.MaxPerPage:
		return invalid("page must be 1 to %d, and perPage 1 to %d", maxPage, api.MaxPerPage)
	}
	return nil
}

// page takes a query that has been checked. Rows that tie in every way keep their order.
func (o order[T]) page(rows []T, q api.ListQuery, reach api.Reach) api.Page[T] {
	key, descending := strings.CutPrefix(q.Sort, "-")
	compare, tie, sign := o.keys[key], o.keys[strings.TrimPrefix(o.usual, "-")], 1
	if descending {
		sign = -1
	}
	page := api.Page[T]{Items: []T{}, Paging: api.Paging{Total: len(rows), Page: q.Page, PerPage: q.PerPage}, Reach: reach}
	for _, i := range api.Ranks(len(rows), (q.Page-1)*q.PerPage, q.PerPage, func(i, j int) int {
		if c := compare(&rows[i], &rows[j]); c != 0 {
			return sign * c
		}
		return tie(&rows[i], &rows[j])
	}) {
		page.Items = append(page.Items, rows[i])
	}
	return page
}

// searching returns a test of whether any of some names has a text, in any letter case and with dots or bars.
func searching(text string) func(fields ...string) bool {
	text = strings.ToLower(names.Canonical(text))
	return func(fields ...string) bool {
		return text == "" || slices.ContainsFunc(fields, func(f string) bool { return strings.Contains(strings.ToLower(names.Canonical(f)), text) })
	}
}

// join makes one row of those that have the same key. Each part has a key once at most.
func join[T any, K comparable](parts [][]T, key func(*T) K, add func(sum, row *T)) []T {
	if len(parts) == 1 {
		return parts[0]
	}
	return fold(slices.Concat(parts...), key, add)
}

// fold is join for one list, which it overwrites.
func fold[T any, K comparable](rows []T, key func(*T) K, add func(sum, row *T)) []T {
	index := make(map[K]int, len(rows))
	sums := rows[:0]
	for i := range rows {
		k := key(&rows[i])
		if at, seen := index[k]; seen {
			add(&sums[at], &rows[i])
		} else {
			index[k], sums = len(sums), append(sums, rows[i])
		}
	}
	return sums
}

// listed makes a list that is [] in JSON when it is empty.
func listed[T any](rows []T) []T {
	if rows == nil {
		return []T{}
	}
	return rows
}
