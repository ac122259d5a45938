package api

import (
	"fmt"
	"time"
)

// The sizes of a page.
const (
	DefaultPerPage = 50
	MaxPerPage     = 1000
)

// ListQuery chooses one page of a list.
type ListQuery struct {
	// Search keeps the rows that contain this text, in any letter case.
	Search string `json:"search,omitempty"`
	// Sort is the name of a row's field, after a minus sign for the largest first.
	Sort string `json:"sort,omitempty"`
	// Page counts from 1.
	Page int `json:"page,omitempty"`
	// PerPage is 50 by default, and 1,000 at most.
	PerPage int `json:"perPage,omitempty"`
}

// Page is a part of a list.
type Page[T any] struct {
	Items []T `json:"items"`
	Paging
	Reach
}

// Paging says where a page is in its list.
type Paging struct {
	// Total counts the rows of all pages.
	Total   int `json:"total"`
	Page    int `json:"page"`
	PerPage int `json:"perPage"`
	// Truncated is set if there was too much to look through. A narrower topic or time finds the rest.
	Truncated bool `json:"truncated,omitempty"`
}

// Reach says what an answer or a change leaves out.
type Reach struct {
	// Missing lists the broker groups that did not answer.
	Missing []Missing `json:"missing,omitempty"`
}

// Missing is a broker group that did not answer.
type Missing struct {
	Broker string `json:"broker"`
	Cause  string `json:"cause"`
}

// Duration is written with a unit, as in 500ms, 30s or 2h.
type Duration time.Duration

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil || parsed < 0 {
		return fmt.Errorf("%.64q is not a duration such as 500ms, 30s or 2h", text)
	}
	*d = Duration(parsed)
	return nil
}

// Reached returns r, so that any answer that embeds one gives it.
func (r Reach) Reached() Reach { return r }
