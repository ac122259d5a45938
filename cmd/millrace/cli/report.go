package cli

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/dataplane/web/api"
)

// reportParameters are flags that go to the API under the same name.
var reportParameters = map[string]string{
	"domain":  "the application's name, as its CAT client reports it (required)",
	"from":    "the start, such as 2027-01-02T10:00:00Z (default: the current period)",
	"to":      "the end, exclusive",
	"type":    "show only this type",
	"name":    "show only this name",
	"machine": "count only this machine",
	"by":      "split the rows by machine, minute or machine,minute",
}

func newReport() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "report ANALYZER --domain DOMAIN",
		Short:   "Print an application's transaction or event report",
		Example: "  millrace report transaction --domain shop\n  millrace report event --domain shop --by machine -o json",
		Args:    arguments(1, 1),
	}
	server, output := httpFlag(cmd), formatFlag(cmd)
	for name, usage := range reportParameters {
		cmd.Flags().String(name, "", usage)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		query := url.Values{}
		for name := range reportParameters {
			if value := cmd.Flag(name).Value.String(); value != "" {
				query.Set(name, value)
			}
		}
		if !query.Has("domain") {
			return usageError(cmd, errors.New("--domain is required: it is the application name that the CAT client was given"))
		}
		report, err := get[api.Report](cmd.Context(), server, "reports/"+args[0], query)
		if err != nil {
			return err
		}
		if report.Partial {
			warn(cmd, "this report is incomplete: %s", report.PartialReason)
		}
		covered := report.From.Format(time.RFC3339) + " to " + report.To.Format(time.RFC3339)
		if len(report.Rows) == 0 {
			warn(cmd, "domain %q has no %s rows from %s", report.Domain, report.Analyzer, covered)
		} else if differs(query.Get("from"), report.From) || differs(query.Get("to"), report.To) {
			warn(cmd, "these rows cover whole periods, from %s; --by minute shows each minute", covered)
		}
		return show(cmd.OutOrStdout(), *output, report, reportTable)
	}
	return cmd
}

// differs reports whether a time was asked for, and another was answered.
func differs(asked string, answered time.Time) bool {
	t, _ := time.Parse(time.RFC3339, strings.ToUpper(asked)) // the server has accepted it
	return asked != "" && !t.Equal(answered)
}

func reportTable(report api.Report) [][]string {
	byMachine := slices.ContainsFunc(report.Rows, func(r api.Row) bool { return r.Machine != "" })
	byMinute := slices.ContainsFunc(report.Rows, func(r api.Row) bool { return len(r.Minutes) > 0 })
	timed := slices.ContainsFunc(report.Rows, func(r api.Row) bool { return r.Latency != nil })
	// A minute has a sum of durations, and no quantiles.
	shown := []bool{true, true, byMachine, byMinute, true, true, timed, timed && !byMinute, timed && !byMinute, timed && !byMinute}

	var table [][]string
	add := func(cells ...string) {
		var row []string
		for i, cell := range cells {
			if shown[i] {
				row = append(row, cell)
			}
		}
		table = append(table, row)
	}
	count := func(n uint64) string { return strconv.FormatUint(n, 10) }
	millis := func(ms float64) string { return strconv.FormatFloat(ms, 'f', 2, 64) }

	add("TYPE", "NAME", "MACHINE", "MINUTE", "COUNT", "FAILURES", "MEAN_MS", "P50_MS", "P99_MS", "MAX_MS")
	for _, r := range report.Rows {
		for _, m := range r.Minutes {
			add(r.Type, r.Name, r.Machine, m.Start.Format(time.RFC3339), count(m.Count), count(m.Failures), millis(m.SumMs/float64(m.Count)))
		}
		if !byMinute {
			l, p := cmp.Or(r.Latency, &api.Latency{}), cmp.Or(r.Percentiles, &api.Percentiles{})
			add(r.Type, r.Name, r.Machine, "", count(r.Count), count(r.Failures), millis(l.MeanMs), millis(p.P50Ms), millis(p.P99Ms), millis(l.MaxMs))
		}
	}
	return table
}
