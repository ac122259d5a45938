package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/millrace/millrace/dataplane/web/api"
)

// parameter marks a flag that is passed on, if it is given, as the query parameter that the mark names.
const parameter = "parameter"

// pass marks flags, each written FLAG or FLAG=PARAMETER.
func pass(cmd *cobra.Command, flags ...string) {
	for _, flag := range flags {
		_ = cmd.Flags().SetAnnotation(strings.Split(flag, "=")[0], parameter, []string{flag[strings.IndexByte(flag, '=')+1:]}) // the flag exists
	}
}

func passed(cmd *cobra.Command) url.Values {
	query := url.Values{}
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if name := f.Annotations[parameter]; name != nil {
			query.Set(name[0], f.Value.String())
		}
	})
	return query
}

// endpoint fills a path's %s with a command's first argument.
func endpoint(path string, args []string) string {
	if strings.Contains(path, "%s") {
		return fmt.Sprintf(path, url.PathEscape(args[0]))
	}
	return path
}

// whole fails a command whose answer leaves a broker group out, after that answer is printed.
func whole(reach api.Reach) (err error) {
	for _, m := range reach.Missing {
		err = errors.Join(err, errors.New(printable(fmt.Sprintf("this leaves out broker group %s: %s; `millrace cluster` shows its state", m.Broker, m.Cause))))
	}
	return err
}

// answered is an answer of the broker's API, which may be partial.
type answered interface{ Reached() api.Reach }

// asking makes a command print one answer of the HTTP API. line is such as "GET topics/%s", and more may add to the query.
func asking[T answered](cmd *cobra.Command, s *server, line string, rows func(T) [][]string, more ...func(url.Values, []string) error) *cobra.Command {
	output := formatFlag(cmd)
	method, path, _ := strings.Cut(line, " ")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		query := passed(cmd)
		for _, add := range more {
			if err := add(query, args); err != nil {
				return usageError(cmd, err)
			}
		}
		done := spin(cmd)
		answer, err := call[T](cmd.Context(), s, method, endpoint(path, args), query)
		if done(); err != nil {
			return err
		}
		return errors.Join(show(cmd.OutOrStdout(), *output, answer, rows), whole(answer.Reached()))
	}
	return cmd
}

// spin shows on a terminal that the server is at work, once that has taken a while.
func spin(cmd *cobra.Command) (done func()) {
	ctx, stop := context.WithCancel(cmd.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		select {
		case <-time.After(time.Second):
			bar := newProgress(cmd, -1)
			_ = bar.RenderBlank() // it is only a picture
			<-ctx.Done()
			_ = bar.Finish()
		case <-ctx.Done():
		}
	}()
	return func() { stop(); <-ended }
}

// listing makes a command print a page of a list.
func listing[T any](cmd *cobra.Command, s *server, path, sorts, heading string, row func(T) []string, more ...func(url.Values, []string) error) *cobra.Command {
	cmd.Flags().String("search", "", "keep the rows that contain this text")
	cmd.Flags().String("sort", "", "one of "+sorts+", after a minus sign for the largest first")
	cmd.Flags().Int("page", 1, "which page to print")
	cmd.Flags().Int("per-page", api.DefaultPerPage, "rows on a page, up to "+strconv.Itoa(api.MaxPerPage))
	pass(cmd, "search", "sort", "page", "per-page=perPage")
	_ = cmd.RegisterFlagCompletionFunc("sort", cobra.FixedCompletions(strings.Split(sorts, ", "), cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return asking(cmd, s, http.MethodGet+" "+path, func(p api.Page[T]) [][]string {
		switch {
		case p.Truncated:
			warn(cmd, "there was too much to look through: narrow it with --topic, --from or --to")
		case p.Total == 0:
			warn(cmd, "there are none")
		}
		if p.Page*p.PerPage < p.Total {
			warn(cmd, "these are %d of %d: --page %d has more", len(p.Items), p.Total, p.Page+1)
		}
		return table(heading, p.Items, row)
	}, more...)
}

func table[T any](heading string, items []T, row func(T) []string) [][]string {
	rows := [][]string{strings.Fields(heading)}
	for _, item := range items {
		rows = append(rows, row(item))
	}
	return rows
}

// cells writes each value as a table does.
func cells(values ...any) (row []string) {
	for _, value := range values {
		switch v := value.(type) {
		case float64:
			value = strconv.FormatFloat(v, 'f', 1, 64)
		case []string:
			value = strings.Join(v, ",")
		case time.Time:
			if value = v.Local().Format(time.RFC3339); v.IsZero() {
				value = ""
			}
		}
		row = append(row, cmp.Or(fmt.Sprint(value), "-"))
	}
	return row
}

func saying(text string) func(api.Done) [][]string {
	return func(api.Done) [][]string { return [][]string{{text}} }
}

// confirmed gives a command that deletes for good a flag without which it does nothing.
func confirmed(cmd *cobra.Command, loss string) func(url.Values, []string) error {
	yes := cmd.Flags().Bool("yes", false, "accept that "+loss)
	return func(url.Values, []string) error {
		if !*yes {
			return fmt.Errorf("%s: add --yes to go on", loss)
		}
		return nil
	}
}

// moment turns a flag such as 2h, for that long ago, into a time. It leaves any other value to the server.
func moment(names ...string) func(url.Values, []string) error {
	return func(query url.Values, _ []string) error {
		for _, name := range names {
			if ago, err := time.ParseDuration(query.Get(name)); err == nil {
				query.Set(name, time.Now().Add(-ago.Abs()).UTC().Format(time.RFC3339Nano))
			}
		}
		return nil
	}
}
