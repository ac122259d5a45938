package console

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace/millrace/dataplane/web/api"
)

const (
	pageSize = 50
	// searchFrom is the number of rows at which a table gets a search box.
	searchFrom = 9
)

type cell struct {
	Text, Href, Tip string
	Tone            tone
	// Badge draws the text as a pill, and Code in a fixed-width font.
	Badge, Code bool
	// Links and Button follow the text.
	Links  []anchor
	Button *form
}

func badge(text string, t tone) cell { return cell{Text: text, Tone: t, Badge: true} }

// column shows one thing of each row.
type column[T any] struct {
	title   string
	numeric bool
	show    func(T) cell
	// key names the column in the parameter that sorts by it.
	key string
	// text is what a search looks through. It and compare may be nil.
	text    func(T) string
	compare func(a, b T) int
}

func keyOf(title string) string { return strings.ReplaceAll(strings.ToLower(title), " ", "-") }

func textColumn[T any](title string, of func(T) string) column[T] {
	return column[T]{
		title: title, key: keyOf(title), text: of,
		compare: func(a, b T) int { return strings.Compare(of(a), of(b)) },
		show: func(row T) cell {
			return cell{Text: cmp.Or(of(row), nothing), Tone: quiet.when(of(row) == "")}
		},
	}
}

func numberColumn[T any](title string, format func(float64) string, of func(T) float64) column[T] {
	return column[T]{
		title: title, key: keyOf(title), numeric: true,
		compare: func(a, b T) int { return cmp.Compare(of(a), of(b)) },
		show: func(row T) cell {
			x := of(row)
			return cell{Text: format(x), Tone: quiet.when(x == 0 || math.IsNaN(x))}
		},
	}
}

// cellColumn is neither searched nor sorted.
func cellColumn[T any](title string, show func(T) cell) column[T] {
	return column[T]{title: title, show: show}
}

// styled lets adjust change each cell.
func (c column[T]) styled(adjust func(T, *cell)) column[T] {
	show := c.show
	c.show = func(row T) cell {
		shown := show(row)
		adjust(row, &shown)
		return shown
	}
	return c
}

// sortedBy names the field by which the broker sorts a column. Without one it cannot be sorted.
func (c column[T]) sortedBy(key string) column[T] {
	c.key = key
	return c
}

func (c column[T]) linked(href func(T) string) column[T] {
	return c.styled(func(row T, shown *cell) { shown.Href = href(row) })
}

// alarming colours every number but zero.
func (c column[T]) alarming(t tone) column[T] {
	return c.styled(func(_ T, shown *cell) { shown.Tone = cmp.Or(shown.Tone, t) })
}

type table struct {
	Heads []head
	Rows  [][]cell
	// Search is nil for a short table.
	Search *form
	// Extent says which rows are shown. It is empty if they all are.
	Extent, Previous, Next string
	NoMatch                string
}

type head struct {
	Title, Href string
	Numeric     bool
	// Order is "ascending" or "descending" for the column that the rows are sorted by.
	Order string
}

// listing is the part of a list that the URL asks for.
type listing struct {
	// prefix tells the parameters of several tables on one page apart.
	prefix, search, sort string
	descending           bool
	offset, size         int
}

// listing reads a table's parameters. A sort key that starts with "-" descends.
func (v *visit) listing(prefix, defaultSort string) listing {
	l := listing{prefix: prefix, search: strings.TrimSpace(v.query.Get(prefix + "q")), size: pageSize}
	l.sort, l.descending = strings.CutPrefix(cmp.Or(v.query.Get(prefix+"sort"), defaultSort), "-")
	offset, _ := strconv.ParseInt(v.query.Get(prefix+"offset"), 10, 32)
	l.offset = max(int(offset), 0)
	return l
}

// choose searches, sorts and pages rows that are all at hand.
func choose[T any](l *listing, rows []T, columns []column[T]) (shown []T, total int) {
	search := strings.ToLower(l.search)
	var found []*T
	for i := range rows {
		if search == "" || slices.ContainsFunc(columns, func(c column[T]) bool {
			return c.text != nil && strings.Contains(strings.ToLower(c.text(rows[i])), search)
		}) {
			found = append(found, &rows[i])
		}
	}
	by := slices.IndexFunc(columns, func(c column[T]) bool { return c.compare != nil && c.key == l.sort })
	l.offset = min(l.offset, max(len(found)-1, 0)/l.size*l.size)
	for _, i := range api.Ranks(len(found), l.offset, l.size, func(i, j int) int {
		if by < 0 {
			return 0
		} else if l.descending {
			i, j = j, i
		}
		return columns[by].compare(*found[i], *found[j])
	}) {
		shown = append(shown, *found[i])
	}
	return shown, len(found)
}

// tableOf lays out rows that are all at hand.
func tableOf[T any](v *visit, l listing, rows []T, columns ...column[T]) *table {
	shown, total := choose(&l, rows, columns)
	return pageOf(v, l, shown, total, columns...)
}

// pageOf lays out rows that have been chosen already, from a total.
func pageOf[T any](v *visit, l listing, rows []T, total int, columns ...column[T]) *table {
	t, offset := new(table), l.prefix+"offset"
	for _, c := range columns {
		h := head{Title: c.title, Numeric: c.numeric}
		descend := c.numeric
		if c.key != "" && c.key == l.sort {
			if descend, h.Order = !l.descending, "ascending"; l.descending {
				h.Order = "descending"
			}
		}
		if by := c.key; by != "" {
			if descend {
				by = "-" + by
			}
			h.Href = v.here(l.prefix+"sort", by, offset, "")
		}
		t.Heads = append(t.Heads, h)
	}
	for _, row := range rows {
		cells := make([]cell, len(columns))
		for i, c := range columns {
			cells[i] = c.show(row)
		}
		t.Rows = append(t.Rows, cells)
	}
	if total >= searchFrom || l.search != "" {
		t.Search = &form{Fields: append(v.carry(l.prefix+"q", offset), field{Type: "search", Name: l.prefix + "q", Value: l.search, Hint: "Search"})}
	}
	if total == 0 {
		t.NoMatch = l.search
	}
	if len(rows) < total {
		t.Extent = fmt.Sprintf("%s–%s of %s", amount(float64(l.offset+1)), amount(float64(l.offset+len(rows))), amount(float64(total)))
	}
	if l.offset > 0 {
		t.Previous = v.here(offset, strconv.Itoa(max(l.offset-l.size, 0)))
	}
	if l.offset+len(rows) < total {
		t.Next = v.here(offset, strconv.Itoa(l.offset+len(rows)))
	}
	return t
}
