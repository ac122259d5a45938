package cli

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/millrace/millrace/dataplane/web/api"
)

// reportLine is a line of a report's table, by heading.
type reportLine map[string]string

// reportHeadings are in the order of the columns. A table has those that some line fills.
var reportHeadings = []string{
	"DOMAIN", "TYPE", "NAME", "PEER", "DETAIL", "MACHINE", "MINUTE", "COUNT", "FAILURES", "SLOW",
	"SUM", "MIN", "MEAN", "MAX", "MEAN_MS", "P50_MS", "P99_MS", "MAX_MS", "SAMPLE",
}

func reportTable(report api.Report) [][]string {
	var lines []reportLine
	for _, row := range report.Rows {
		if len(row.Minutes) == 0 {
			lines = append(lines, rowLine(row))
		}
		for _, m := range row.Minutes {
			lines = append(lines, minuteLine(row, m))
		}
	}
	headings := slices.DeleteFunc(slices.Clone(reportHeadings), func(heading string) bool {
		if heading == "FAILURES" && (report.Analyzer == "business" || report.Analyzer == "heartbeat") {
			return true
		}
		return heading != "NAME" && heading != "COUNT" && !slices.ContainsFunc(lines, func(l reportLine) bool { return l[heading] != "" })
	})
	table := [][]string{headings}
	for _, line := range lines {
		cells := make([]string, len(headings))
		for i, heading := range headings {
			cells[i] = cmp.Or(line[heading], "-")
		}
		table = append(table, cells)
	}
	return table
}

func countsLine(r api.Row, count, failures, slow uint64) reportLine {
	line := reportLine{
		"DOMAIN": r.Domain, "TYPE": r.Type, "NAME": r.Name, "PEER": r.Peer, "DETAIL": r.Detail, "MACHINE": r.Machine,
		"COUNT": countCell(count), "FAILURES": countCell(failures),
	}
	if slow > 0 {
		line["SLOW"] = countCell(slow)
	}
	return line
}

func rowLine(r api.Row) reportLine {
	line := countsLine(r, r.Count, r.Failures, r.Slow)
	if r.Values != nil {
		line["SUM"], line["MIN"], line["MEAN"], line["MAX"] = valueCell(r.Sum), valueCell(r.Min), valueCell(r.Mean), valueCell(r.Max)
	}
	if r.Latency != nil {
		line["MEAN_MS"], line["MAX_MS"] = millisCell(r.MeanMs), millisCell(r.MaxMs)
	}
	if r.Percentiles != nil {
		line["P50_MS"], line["P99_MS"] = millisCell(r.P50Ms), millisCell(r.P99Ms)
	}
	if s := r.Samples; s != nil { // the tree most worth a look
		line["SAMPLE"] = cmp.Or(slices.Concat(s.Failed, []string{s.Slowest, s.Succeeded})...)
	}
	return line
}

func minuteLine(r api.Row, m api.Minute) reportLine {
	line := countsLine(r, m.Count, m.Failures, m.Slow)
	line["MINUTE"] = m.Start.Format(time.RFC3339)
	if r.Values != nil {
		line["SUM"], line["MEAN"] = valueCell(m.Sum), valueCell(m.Sum/float64(max(m.Count, 1)))
	}
	if r.Latency != nil {
		line["MEAN_MS"], line["MAX_MS"] = millisCell(m.MeanMs), millisCell(m.MaxMs)
	}
	return line
}

func countCell(n uint64) string    { return strconv.FormatUint(n, 10) }
func millisCell(ms float64) string { return strconv.FormatFloat(ms, 'f', 2, 64) }
func valueCell(v float64) string   { return humanize.FtoaWithDigits(v, 4) }
