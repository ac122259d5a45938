package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-analyze/charts"
)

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
			if t.Figure == rate {
				what = "Rate"
			}
			labels, times = append(labels, fmt.Sprintf("%s. %s against %s", r.Title, what, t.Against)), append(times, ratio)
		}
	}
	if len(times) == 0 {
		return nil, errors.New("no row compares Millrace with a peer, so there is nothing to draw")
	}
	const width, frameHeight, barHeight = 1100, 90, 30
	option := charts.NewBarChartOptionWithData([][]float64{times})
	option.Title.Text = "How many times better Millrace does, with fsync on"
	option.Horizontal, option.CategoryAxis.Labels = true, labels
	option.SeriesList[0].Label = charts.SeriesLabel{Show: new(true), ValueFormatter: func(v float64) string { return number(v) + "x" }}
	painter := charts.NewPainter(charts.PainterOptions{OutputFormat: charts.ChartOutputSVG, Width: width, Height: frameHeight + barHeight*len(times)})
	if err := painter.BarChart(option); err != nil {
		return nil, err
	}
	return painter.Bytes()
}
