package catreport

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/millrace/millrace/dataplane/web/api"
)

// entity is one problem: CAT calls its name its status.
type entity struct {
	ID        string          `json:"id" xml:"id,attr"`
	Type      string          `json:"type" xml:"type,attr"`
	Status    string          `json:"status" xml:"status,attr"`
	Durations keyed[duration] `json:"durations" xml:"duration"`
	// Threads has one entry, for all thread groups.
	Threads keyed[*thread] `json:"threads" xml:"thread"`
}

type thread struct {
	ID       string         `json:"id" xml:"id,attr"`
	Segments keyed[segment] `json:"segments" xml:"segment"`
}

// segment is a minute of the hour.
type segment struct {
	ID    int    `json:"id" xml:"id,attr"`
	Count uint64 `json:"count" xml:"count,attr"`
}

func (e *entity) key() string { return e.ID }
func (t *thread) key() string { return t.ID }
func (s segment) key() string { return strconv.Itoa(s.ID) }

// statistics are what CAT's problem page shows, by kind and then by name.
type statistics struct {
	Status map[string]*kindStatistics `json:"status"`
}

type kindStatistics struct {
	Type   string                     `json:"type"`
	Count  uint64                     `json:"count"`
	Status map[string]*nameStatistics `json:"status"`
}

type nameStatistics struct {
	Status string   `json:"status"`
	Count  uint64   `json:"count"`
	Links  []string `json:"links"`
}

// stepOf returns a row's step with its samples. A problem other than slowness has step 0.
func stepOf(row api.Row) duration {
	step, _ := strconv.Atoi(row.Detail)
	samples := cmp.Or(row.Samples, &api.Samples{})
	ids := slices.Concat(samples.Failed, samples.Slow)
	if len(ids) == 0 && samples.Succeeded != "" {
		ids = []string{samples.Succeeded}
	}
	return duration{Value: step, Count: row.Count, Messages: ids}
}

func (r *Request) entities(rows []api.Row) keyed[*entity] {
	list := keyed[*entity]{}
	for len(rows) > 0 {
		first, all := rows[0], &thread{ID: allMachines}
		e := &entity{ID: first.Type + ":" + first.Name, Type: first.Type, Status: first.Name, Threads: keyed[*thread]{all}}
		var minutes [60]uint64
		for ; len(rows) > 0 && rows[0].Type == first.Type && rows[0].Name == first.Name; rows = rows[1:] {
			e.Durations = append(e.Durations, stepOf(rows[0]))
			for _, m := range rows[0].Minutes {
				minutes[r.minuteOf(m)] += m.Count
			}
		}
		slices.SortFunc(e.Durations, func(a, b duration) int { return a.Value - b.Value })
		for minute, count := range minutes {
			if count > 0 {
				all.Segments = append(all.Segments, segment{minute, count})
			}
		}
		list = append(list, e)
	}
	return list
}

func (r *Request) statistics(rows []api.Row) *statistics {
	s := &statistics{Status: map[string]*kindStatistics{}}
	for _, row := range rows {
		step := stepOf(row)
		if step.Value < r.thresholds[row.Type] {
			continue
		}
		kind := cmp.Or(s.Status[row.Type], &kindStatistics{Type: row.Type, Status: map[string]*nameStatistics{}})
		name := cmp.Or(kind.Status[row.Name], &nameStatistics{Status: row.Name, Links: []string{}})
		kind.Count, name.Count, name.Links = kind.Count+row.Count, name.Count+row.Count, append(name.Links, step.Messages...)
		s.Status[row.Type], kind.Status[row.Name] = kind, name
	}
	return s
}
