package cli

import (
	"errors"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/web/api"
)

// These are flags that go to the API under the same name.
var (
	rangeParameters = map[string]string{
		"from":  "the start, such as 2027-01-02T10:00:00Z (default: the current period)",
		"to":    "the end, exclusive",
		"range": "a whole day, week or month in the server's time zone, instead of --from and --to",
		"date":  "a date in that day, week or month, such as 2027-01-02 (default: today)",
	}
	reportParameters = map[string]string{
		"domain":  "the application's name, as its CAT client reports it (optional for dependency, storage, top and state)",
		"type":    "show only this type",
		"name":    "show only this name",
		"peer":    "show only this peer",
		"detail":  "count only this detail",
		"machine": "count only this machine",
		"by":      "group the rows by type, or split them by detail, machine or minute; a list such as machine,minute",
	}
)

// parameterFlags defines flags, and returns a function that gives those that were set.
func parameterFlags(cmd *cobra.Command, sets ...map[string]string) func() url.Values {
	values := map[string]*string{}
	for _, set := range sets {
		for name, usage := range set {
			values[name] = cmd.Flags().String(name, "", usage)
		}
	}
	return func() url.Values {
		query := url.Values{}
		for name, value := range values {
			if *value != "" {
				query.Set(name, *value)
			}
		}
		return query
	}
}

func newReport() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report ANALYZER --domain DOMAIN",
		Short: "Print one of an application's reports",
		Long:  "Print one of an application's reports: " + strings.Join(config.Analyzers, ", ") + ".",
		Example: "  millrace report transaction --domain shop\n  millrace report problem --domain shop --range week\n" +
			"  millrace report top --by minute -o json",
		Args:      arguments(1, 1),
		ValidArgs: config.Analyzers,
	}
	server, output, parameters := httpFlag(cmd), formatFlag(cmd), parameterFlags(cmd, rangeParameters, reportParameters)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		query := parameters()
		if a := analyzer.Named(strings.ToLower(args[0])); a != nil && !a.Global && !query.Has("domain") {
			return usageError(cmd, errors.New("--domain is required: it is the application name that the CAT client was given, and `millrace domains` lists them"))
		}
		report, err := get[api.Report](cmd.Context(), server, "reports/"+args[0], query)
		if err != nil {
			return err
		}
		warnIfPartial(cmd, report.Coverage)
		switch {
		case len(report.Rows) == 0 && report.Domain == "":
			warn(cmd, "no domain has %s rows from %s", report.Analyzer, covered(report.Coverage))
		case len(report.Rows) == 0:
			warn(cmd, "domain %q has no %s rows from %s; `millrace domains` lists those that have sent trees", report.Domain, report.Analyzer, covered(report.Coverage))
		case differs(query.Get("from"), report.From) || differs(query.Get("to"), report.To):
			warn(cmd, "these rows cover whole periods, from %s; --by minute shows each minute", covered(report.Coverage))
		}
		return show(cmd.OutOrStdout(), *output, report, reportTable)
	}
	return cmd
}

func newDomains() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "domains",
		Short:   "List the applications that have sent CAT trees",
		Example: "  millrace domains\n  millrace domains --range month",
		Args:    arguments(0, 0),
	}
	server, output, parameters := httpFlag(cmd), formatFlag(cmd), parameterFlags(cmd, rangeParameters)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		answer, err := get[api.Domains](cmd.Context(), server, "domains", parameters())
		if err != nil {
			return err
		}
		if warnIfPartial(cmd, answer.Coverage); len(answer.Domains) == 0 {
			warn(cmd, "no domain has trees from %s", covered(answer.Coverage))
		}
		return show(cmd.OutOrStdout(), *output, answer, func(answer api.Domains) [][]string {
			table := [][]string{{"DOMAIN", "MACHINES", "TREES", "CLOCK_ERRORS"}}
			for _, d := range answer.Domains {
				table = append(table, []string{d.Name, strconv.Itoa(len(d.Machines)), countCell(d.Trees), countCell(d.ClockErrors)})
			}
			return table
		})
	}
	return cmd
}

func warnIfPartial(cmd *cobra.Command, c api.Coverage) {
	if c.Partial {
		warn(cmd, "this report is incomplete: %s", c.PartialReason)
	}
}

func covered(c api.Coverage) string {
	return c.From.Format(time.RFC3339) + " to " + c.To.Format(time.RFC3339)
}

// differs reports whether a time was asked for, and another was answered.
func differs(asked string, answered time.Time) bool {
	t, _ := time.Parse(time.RFC3339, strings.ToUpper(asked)) // the server has accepted it
	return asked != "" && !t.Equal(answered)
}
