package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
)

const resultsVersion = 1

type resultsFile struct {
	Version int      `json:"version"`
	Results []result `json:"results"`
}

// A result is one row as measured. It holds all that the report needs.
type result struct {
	Row     string    `json:"row"`
	Title   string    `json:"title"`
	Machine string    `json:"machine"`
	Began   time.Time `json:"began"`
	Limit   string    `json:"limit"`
	Targets []target  `json:"targets"`
	Entries []entry   `json:"entries"`
}

// An entry is a contender's runs.
type entry struct {
	Name    string   `json:"name"`
	Product string   `json:"product"`
	Runs    []sample `json:"runs"`
	Error   string   `json:"error,omitempty"`
}

// values returns a figure of every run that has it, in ascending order.
func (e entry) values(f figure) []float64 {
	var values []float64
	for _, run := range e.Runs {
		if value, ok := run.Figures[f]; ok {
			values = append(values, value)
		}
	}
	slices.Sort(values)
	return values
}

// typical returns the value that stands for all runs.
func (e entry) typical(f figure) (value float64, measured bool) {
	switch v := e.values(f); {
	case len(v) == 0:
		return 0, false
	case f == peakMemory:
		return v[len(v)-1], true
	default:
		return (v[(len(v)-1)/2] + v[len(v)/2]) / 2, true
	}
}

// A target bounds a contender's figure, or its ratio to that of another.
type target struct {
	Figure figure `json:"figure"`
	// Of names the contender. The default is millrace.
	Of string `json:"of,omitempty"`
	// Against, if set, names the contender whose figure divides it.
	Against string `json:"against,omitempty"`
	// One of the bounds is set.
	AtLeast float64 `json:"atLeast,omitempty"`
	AtMost  float64 `json:"atMost,omitempty"`
}

func (t target) subject() string { return cmp.Or(t.Of, millraceName) }

func (t target) holds(value float64) bool {
	if t.AtLeast > 0 {
		return value >= t.AtLeast
	}
	return value <= t.AtMost
}

// achieved returns what a target bounds, if its contenders ran.
func (r result) achieved(t target) (value float64, measured bool) {
	value, measured = r.entry(t.subject()).typical(t.Figure)
	if t.Against == "" || !measured {
		return value, measured
	}
	other, measured := r.entry(t.Against).typical(t.Figure)
	return value / other, measured
}

// entry is empty for a contender that did not run.
func (r result) entry(name string) entry {
	if i := slices.IndexFunc(r.Entries, func(e entry) bool { return e.Name == name }); i >= 0 {
		return r.Entries[i]
	}
	return entry{}
}

// faults returns the contenders that failed and the targets that were missed.
func faults(results []result) (err error) {
	for _, r := range results {
		for _, e := range r.Entries {
			if e.Error != "" {
				err = errors.Join(err, fmt.Errorf("%s: %s failed in %s", r.Row, e.Name, e.Error))
			}
		}
		for _, t := range r.Targets {
			ran := len(r.entry(t.subject()).Runs) > 0 && (t.Against == "" || len(r.entry(t.Against).Runs) > 0)
			if value, measured := r.achieved(t); measured && !t.holds(value) {
				err = errors.Join(err, fmt.Errorf("%s: missed with %s: %s", r.Row, number(value), t))
			} else if ran && !measured {
				err = errors.Join(err, fmt.Errorf("%s: no run gave the figure for %s", r.Row, t))
			}
		}
	}
	return err
}

func saveResults(path string, results []result) error {
	text, err := json.MarshalIndent(resultsFile{resultsVersion, results}, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o600)
}

// loadResults joins files. A row keeps its first place, and its figures from the last file that has it.
func loadResults(paths []string) ([]result, error) {
	var results []result
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		var file resultsFile
		if err := json.Unmarshal(text, &file); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if file.Version != resultsVersion {
			return nil, fmt.Errorf("%s has version %d, not %d", path, file.Version, resultsVersion)
		}
		for _, r := range file.Results {
			if i := slices.IndexFunc(results, func(earlier result) bool { return earlier.Row == r.Row }); i >= 0 {
				results[i] = r
			} else {
				results = append(results, r)
			}
		}
	}
	return results, nil
}
