package catreport

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/millrace/millrace/dataplane/web/api"
)

// longestDuration is CAT's last bucket, which takes all that is longer too.
const longestDuration = 65_536

// tally is a type or a name, of transactions or of events.
type tally struct {
	ID          string      `json:"id" xml:"id,attr"`
	TotalCount  uint64      `json:"totalCount" xml:"totalCount,attr"`
	FailCount   uint64      `json:"failCount" xml:"failCount,attr"`
	FailPercent json.Number `json:"failPercent" xml:"failPercent,attr"`
	TPS         json.Number `json:"tps" xml:"tps,attr"`
	timing
	SuccessMessage string `json:"successMessageUrl,omitempty" xml:"successMessageUrl,omitempty"`
	FailMessage    string `json:"failMessageUrl,omitempty" xml:"failMessageUrl,omitempty"`
	LongestMessage string `json:"longestMessageUrl,omitempty" xml:"longestMessageUrl,omitempty"`

	Names       keyed[*tally]      `json:"names,omitzero" xml:"name"`
	Ranges      keyed[minuteRange] `json:"ranges,omitzero" xml:"range"`
	Durations   keyed[duration]    `json:"durations,omitzero" xml:"duration"`
	StatusCodes keyed[statusCode]  `json:"statusCodes,omitzero" xml:"statusCode"`
}

// timing is what a transaction has and an event has not, in milliseconds.
type timing struct {
	Min      json.Number `json:"min,omitempty" xml:"min,attr,omitempty"`
	Max      json.Number `json:"max,omitempty" xml:"max,attr,omitempty"`
	Avg      json.Number `json:"avg,omitempty" xml:"avg,attr,omitempty"`
	Sum      json.Number `json:"sum,omitempty" xml:"sum,attr,omitempty"`
	Sum2     json.Number `json:"sum2,omitempty" xml:"sum2,attr,omitempty"`
	Std      json.Number `json:"std,omitempty" xml:"std,attr,omitempty"`
	Line50   json.Number `json:"line50Value,omitempty" xml:"line50Value,attr,omitempty"`
	Line90   json.Number `json:"line90Value,omitempty" xml:"line90Value,attr,omitempty"`
	Line95   json.Number `json:"line95Value,omitempty" xml:"line95Value,attr,omitempty"`
	Line99   json.Number `json:"line99Value,omitempty" xml:"line99Value,attr,omitempty"`
	Line999  json.Number `json:"line999Value,omitempty" xml:"line999Value,attr,omitempty"`
	Line9999 json.Number `json:"line9999Value,omitempty" xml:"line9999Value,attr,omitempty"`
}

type minuteRange struct {
	Value int         `json:"value" xml:"value,attr"`
	Count uint64      `json:"count" xml:"count,attr"`
	Fails uint64      `json:"fails" xml:"fails,attr"`
	Sum   json.Number `json:"sum,omitempty" xml:"sum,attr,omitempty"`
	Avg   json.Number `json:"avg,omitempty" xml:"avg,attr,omitempty"`
	Max   json.Number `json:"max,omitempty" xml:"max,attr,omitempty"`
}

type duration struct {
	Value    int      `json:"value" xml:"value,attr"`
	Count    uint64   `json:"count" xml:"count,attr"`
	Messages []string `json:"messages,omitempty" xml:"message"`
}

type statusCode struct {
	ID    string `json:"id" xml:"id,attr"`
	Count uint64 `json:"count" xml:"count,attr"`
}

func (t *tally) key() string      { return t.ID }
func (m minuteRange) key() string { return strconv.Itoa(m.Value) }
func (d duration) key() string    { return strconv.Itoa(d.Value) }
func (s statusCode) key() string  { return s.ID }

func (r *Request) types(types api.Report, names []api.Row) keyed[*tally] {
	// A rate is over as much of the range as has passed.
	seconds := max(min(types.To.Sub(types.From), r.now.Sub(types.From)).Seconds(), 1)
	list, byID := keyed[*tally]{}, map[string]*tally{}
	for _, row := range types.Rows {
		t := newTally(row.Type, row, seconds)
		t.Names, byID[t.ID], list = keyed[*tally]{}, t, append(list, t)
	}
	for _, row := range names {
		if t := byID[row.Type]; t != nil {
			t.Names = append(t.Names, r.name(row, seconds))
		}
	}
	return list
}

func newTally(id string, row api.Row, seconds float64) *tally {
	count, samples := float64(row.Count), cmp.Or(row.Samples, &api.Samples{})
	t := &tally{
		ID: id, TotalCount: row.Count, FailCount: row.Failures,
		FailPercent: decimal(100 * float64(row.Failures) / count), TPS: decimal(count / seconds),
		SuccessMessage: samples.Succeeded, LongestMessage: samples.Slowest,
	}
	if len(samples.Failed) > 0 {
		t.FailMessage = samples.Failed[0]
	}
	if row.Percentiles != nil {
		t.timing = timing{
			Min: decimal(row.MinMs), Max: decimal(row.MaxMs), Avg: decimal(row.MeanMs), Sum: decimal(row.SumMs),
			Sum2: decimal(count*row.StdMs*row.StdMs + row.SumMs*row.SumMs/count), Std: decimal(row.StdMs),
			Line50: decimal(row.P50Ms), Line90: decimal(row.P90Ms), Line95: decimal(row.P95Ms),
			Line99: decimal(row.P99Ms), Line999: decimal(row.P999Ms), Line9999: decimal(row.P9999Ms),
		}
	}
	return t
}

func (r *Request) name(row api.Row, seconds float64) *tally {
	t := newTally(row.Name, row, seconds)
	t.Ranges, t.StatusCodes = keyed[minuteRange]{}, keyed[statusCode]{}
	for _, m := range row.Minutes {
		minute := minuteRange{Value: r.minuteOf(m), Count: m.Count, Fails: m.Failures}
		if row.Latency != nil {
			minute.Sum, minute.Avg, minute.Max = decimal(m.SumMs), decimal(m.MeanMs), decimal(m.MaxMs)
		}
		t.Ranges = append(t.Ranges, minute)
	}
	for _, status := range slices.Sorted(maps.Keys(row.Statuses)) {
		t.StatusCodes = append(t.StatusCodes, statusCode{status, row.Statuses[status]})
	}
	if row.Percentiles == nil {
		return t
	}
	for _, bucket := range row.Histogram {
		if last := len(t.Durations) - 1; last >= 0 && t.Durations[last].Value == longestDuration {
			t.Durations[last].Count += bucket.Count
		} else {
			t.Durations = append(t.Durations, duration{Value: int(min(bucket.UpToMs, longestDuration)), Count: bucket.Count})
		}
	}
	return t
}
