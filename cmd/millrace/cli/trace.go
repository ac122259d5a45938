package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/dataplane/web/api"
)

// maxIndent keeps a tree of any depth on the screen.
const maxIndent = 40

func newTrace() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "trace ID",
		Short:   "Print a request's message trees, across services",
		Example: "  millrace trace shop-c0000201-499690-7",
		Args:    arguments(1, 1),
	}
	server, output := httpFlag(cmd), formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		trace, err := get[api.Trace](cmd.Context(), server, "traces/"+args[0], nil)
		if err != nil {
			return err
		}
		if len(trace.Trees) == 0 {
			return errors.New(printable("no tree with that id was found, but " + trace.PartialReason))
		}
		if trace.Partial {
			warn(cmd, "this trace may be incomplete: %s", trace.PartialReason)
		}
		if len(trace.Trees) > 1 {
			warn(cmd, "%d trees have this id", len(trace.Trees))
		}
		if trace.Hidden > 0 {
			warn(cmd, "%d trees are left out, in domains that you may not read", trace.Hidden)
		}
		if *output == "json" {
			return show(cmd.OutOrStdout(), *output, trace, nil)
		}
		printTrace(cmd.OutOrStdout(), trace)
		return nil
	}
	return cmd
}

type tracePrinter struct {
	w     io.Writer
	trace api.Trace
	top   *api.TraceTree // times count from its start
}

func printTrace(w io.Writer, trace api.Trace) {
	p := tracePrinter{w: w, trace: trace}
	for i, line := range trace.Lines() {
		if line.Node != nil {
			p.node(*line.Node, line.Depth)
			continue
		}
		if line.Depth == 0 {
			if p.top = line.Tree; i > 0 {
				fmt.Fprintln(w)
			}
			p.line("START_MS", "TOOK_MS", 0, "from "+p.top.Start().Format("2006-01-02T15:04:05.000Z07:00"))
		}
		p.tree(line.Tree, line.Depth)
	}
}

func (p *tracePrinter) line(start, took string, depth int, text string) {
	fmt.Fprintf(p.w, "%9s %9s  %s%s\n", start, took, strings.Repeat("  ", min(depth, maxIndent)), printable(text))
}

func (p *tracePrinter) tree(t *api.TraceTree, depth int) {
	title := fmt.Sprintf("[%s on %s] %s", t.Domain, t.IP, t.ID)
	if slices.Contains(p.trace.Missing, t.ParentID) {
		title += ", called by " + t.ParentID + " (not found)"
	}
	p.line("", "", depth, title)
}

func (p *tracePrinter) node(n api.TraceNode, depth int) {
	var took string
	if n.Kind == "transaction" {
		took = fmt.Sprintf("%.2f", n.DurationMs)
	}
	text := strings.TrimSpace(n.Type + " " + n.Name)
	if n.Failed {
		text += fmt.Sprintf("  FAILED (%s)", n.Status)
	}
	// A stack trace goes below, a line at a time.
	data := strings.Split(strings.TrimRight(n.Data, "\r\n"), "\n")
	if len(data) == 1 {
		text, data = strings.TrimSpace(text+"  "+data[0]), nil
	}
	if slices.Contains(p.trace.Missing, n.Link) {
		text += " (not found)"
	}
	p.line(fmt.Sprint(n.Start.Sub(p.top.Start()).Milliseconds()), took, depth, text)
	for _, line := range data {
		p.line("", "", depth+1, "| "+strings.ReplaceAll(strings.TrimSuffix(line, "\r"), "\t", "    "))
	}
}
