package api

import (
	"cmp"
	"slices"
)

// Ranks returns the indexes that a stable sort of n rows would put on a page: size of them, after skipping some.
// It sorts only the rows that may yet come before the page's end.
func Ranks(n, skip, size int, compare func(i, j int) int) []int {
	end := min(skip+size, n)
	stable := func(i, j int) int { return cmp.Or(compare(i, j), i-j) }
	best, last := make([]int, 0, min(2*end, n)), -1
	for i := 0; i < n && skip < end; i++ {
		if last >= 0 && stable(i, last) > 0 {
			continue
		}
		if best = append(best, i); len(best) == 2*end {
			slices.SortFunc(best, stable)
			best, last = best[:end], best[end-1]
		}
	}
	slices.SortFunc(best, stable)
	return best[min(skip, len(best)):min(end, len(best))]
}
