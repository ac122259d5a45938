package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-analyze/charts"
)

// labelSlack keeps a label off its bar in a font wider than the one that the library measures with.
var labelSlack = strings.Repeat("\u00a0", 10)

var shortNames = map[figure]string{rate: "rate", serverCPU: "CPU"}

// drawChart has a bar for each target that asks for more than another product achieves: how many times better Millrace did.
func drawChart(results []result) ([]byte, error) {
	var labels []string
	var times []float64
	for _, r := range slices.Backward(results) { // The library draws upward.
		for _, t := range slices.Backward(r.Targets) {
			ratio, measured := r.achieved(t)
			if !measured || t.Against == "" || max(t.AtLeast, t.AtMost) == 1 || r.entry(t.Against).Product == r.entry(t.subject()).Product {
				continue
			}
			if t.AtLeast == 0 {
				ratio = 1 / ratio
			}
			what, _, _ := strings.Cut(string(t.Figure), ",")
			what = cmp.Or(shortNames[t.Figure], strings.ToLower(what))
			labels, times = append(labels, fmt.Sprintf("%s: %s against %s%s", r.Row, what, t.Against, labelSlack)), append(times, ratio)
		}
	}
	if len(times) == 0 {
		return nil, errors.New("no row compares Millrace with a peer, so there is nothing to draw")
	}
	const width, frameHeight, barHeight = 900, 70, 30
	option := charts.NewBarChartOptionWithData([][]float64{times})
	option.Title.Text = "How many times better Millrace does, with fsync on"
	option.Horizontal, option.CategoryAxis.Labels = true, labels
	option.ValueAxis = []charts.ValueAxisOption{{Show: new(false), Min: new(0.0), Max: new(1.1 * slices.Max(times))}}
	option.SeriesList[0].Label = charts.SeriesLabel{Show: new(true), ValueFormatter: func(v float64) string { return number(v) + "x" }}
	painter := charts.NewPainter(charts.PainterOptions{OutputFormat: charts.ChartOutputSVG, Width: width, Height: frameHeight + barHeight*len(times)})
	if err := painter.BarChart(option); err != nil {
		return nil, err
	}
	return painter.Bytes()
}
