package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// saturated is the percentage of its core at which the generator counts as the limit.
const saturated = 90

// usualFigures are the first columns. A row's own follow, by name.
var usualFigures = []figure{rate, serverCPU, serverBusy, compilerBusy, loadBusy, p50, p99, p999, peakMemory}

func reportFiles(args []string) error {
	flags := flag.NewFlagSet("bench report", flag.ExitOnError)
	chartPath := flags.String("chart", "", "SVG file to draw")
	_ = flags.Parse(args) // It exits on an error.
	if flags.NArg() == 0 {
		return errors.New("report needs the files that -out wrote")
	}
	results, err := loadResults(flags.Args())
	if err != nil {
		return err
	}
	writeMarkdown(os.Stdout, results)
	if *chartPath == "" {
		return nil
	}
	svg, err := drawChart(results)
	if err != nil {
		return err
	}
	return os.WriteFile(*chartPath, svg, 0o600)
}

func writeMarkdown(out io.Writer, results []result) {
	if len(results) == 0 {
		return
	}
	fmt.Fprint(out, "## Targets\n\n")
	writeHeading(out, "Work", "Target", "Measured", "Met")
	for _, r := range results {
		title := r.Title
		for _, t := range r.Targets {
			writeCells(out, slices.Concat([]string{title, t.String()}, r.verdict(t))...)
			title = ""
		}
	}
	var machines, products []string
	for _, r := range results {
		machines = appendNew(machines, r.Machine)
		for _, e := range r.Entries {
			products = appendNew(products, e.Product)
		}
	}
	fmt.Fprintf(out, "\nMeasured on %s.\nServers: %s.\n", strings.Join(machines, "; and on "), strings.Join(products, ", "))
	for _, r := range results {
		r.writeTable(out)
		r.writeNotes(out)
	}
}

func (r result) verdict(t target) []string {
	value, measured := r.achieved(t)
	if !measured {
		return []string{"Not measured", ""}
	}
	text := number(value)
	if t.Against != "" {
		own, _ := r.entry(t.subject()).typical(t.Figure)
		other, _ := r.entry(t.Against).typical(t.Figure)
		text = fmt.Sprintf("%sx (%s against %s)", text, number(own), number(other))
	}
	if t.holds(value) {
		return []string{text, "Yes"}
	}
	return []string{text, "**No**"}
}

func (r result) writeTable(out io.Writer) {
	var all []sample
	for _, e := range r.Entries {
		all = append(all, e.Runs...)
	}
	columns, heading := figuresOf(all...), []string{"Server", "Runs"}
	for _, f := range columns {
		heading = append(heading, string(f))
	}
	fmt.Fprintf(out, "\n### %s\n\nRow `%s`, %s a run.\n\n", r.Title, r.Row, r.Limit)
	writeHeading(out, heading...)
	for _, e := range r.Entries {
		cells := []string{e.Name, fmt.Sprint(len(e.Runs))}
		for _, f := range columns {
			judged := slices.ContainsFunc(r.Targets, func(t target) bool { return t.Figure == f })
			cells = append(cells, e.cell(f, f == rate || judged && f != peakMemory))
		}
		writeCells(out, cells...)
	}
}

func (e entry) cell(f figure, withSpread bool) string {
	value, measured := e.typical(f)
	if !measured {
		return ""
	}
	if v := e.values(f); withSpread && len(v) > 1 {
		return fmt.Sprintf("%s (%s to %s)", number(value), number(v[0]), number(v[len(v)-1]))
	}
	return number(value)
}

func (r result) writeNotes(out io.Writer) {
	var notes []string
	for _, e := range r.Entries {
		if busy, _ := e.typical(loadBusy); busy >= saturated {
			notes = append(notes, e.Name+": the load was the limit, so compare CPU for each message.")
		}
		if i := slices.IndexFunc(e.Runs, func(s sample) bool { return s.Note != "" }); i >= 0 {
			notes = append(notes, fmt.Sprintf("%s, round %d: %s", e.Name, i+1, e.Runs[i].Note))
		}
		if e.Error != "" {
			line, _, _ := strings.Cut(e.Error, "\n")
			notes = append(notes, fmt.Sprintf("%s **failed** in %s", e.Name, line))
		}
	}
	if len(notes) > 0 {
		fmt.Fprintf(out, "\n- %s\n", strings.Join(notes, "\n- "))
	}
}

// figuresOf returns, in the order of the columns, the figures that any of the samples has.
func figuresOf(samples ...sample) []figure {
	present := map[figure]float64{}
	for _, s := range samples {
		maps.Copy(present, s.Figures)
	}
	var figures []figure
	for _, f := range slices.Concat(usualFigures, slices.Sorted(maps.Keys(present))) {
		if _, ok := present[f]; ok {
			figures = appendNew(figures, f)
		}
	}
	return figures
}

func (s sample) String() string {
	var parts []string
	for _, f := range figuresOf(s) {
		parts = append(parts, fmt.Sprintf("%s: %s", f, number(s.Figures[f])))
	}
	return strings.TrimSpace(strings.Join(parts, "; ") + ". " + s.Note)
}

func (t target) String() string {
	text := fmt.Sprintf("%s: at most %s", t.Figure, number(t.AtMost))
	if t.AtLeast > 0 {
		text = fmt.Sprintf("%s: at least %s", t.Figure, number(t.AtLeast))
	}
	if t.Against != "" {
		text += "x " + t.Against
	}
	if t.Of != "" {
		text += ", for " + t.Of
	}
	return text
}

func writeHeading(out io.Writer, cells ...string) {
	writeCells(out, cells...)
	fmt.Fprintf(out, "%s|\n", strings.Repeat("|---", len(cells)))
}

func writeCells(out io.Writer, cells ...string) {
	fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | "))
}

// appendNew adds a text unless it is empty or there already.
func appendNew[T ~string](list []T, text T) []T {
	if text == "" || slices.Contains(list, text) {
		return list
	}
	return append(list, text)
}

// number has three significant digits, or all that come before the point.
func number(n float64) string {
	if math.Abs(n) >= 100 {
		return humanize.Commaf(math.Round(n))
	}
	return fmt.Sprintf("%.3g", n)
}

func bodySize(bytes int) string {
	return strings.Replace(humanize.IBytes(uint64(bytes)), ".0 ", " ", 1)
}
