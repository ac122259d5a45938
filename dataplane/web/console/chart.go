package console

import (
	"html/template"
	"math"
	"strconv"
	"strings"

	"github.com/go-analyze/charts/chartdraw"
)

// chart is a row of slots, such as minutes, with a value in each for every series.
type chart struct {
	title, href string
	size        chartSize
	format      func(float64) string
	slots       []slot
	series      []series
}

type slot struct {
	// name heads the slot's tip. label, if set, is on the axis.
	name, label, href string
}

// series has NaN where there is no value. Bars stack, and the others are lines.
type series struct {
	name, class string
	bars        bool
	values      []float64
}

type chartSize struct {
	class         string
	width, height int
}

var (
	wideChart  = chartSize{"wide", 1120, 170}
	halfChart  = chartSize{"half", 540, 170}
	thirdChart = chartSize{"third", 350, 160}
)

// colours is how many series the style sheet can tell apart.
const colours = 6

func colour(i int) string { return "c" + strconv.Itoa(i%colours) }

// figure is a drawn chart.
type figure struct {
	Title, Href, Class string
	Width, Height      int
	Legend             []legendEntry
	// SVG holds only shapes and axis labels, and never a user's text.
	SVG   template.HTML
	Spots []spot
}

type legendEntry struct{ Name, Class string }

// spot is the area of a slot, which has a tip and may be a link.
type spot struct {
	X, Width  int
	Tip, Href string
}

func (v *visit) draw(c chart) figure {
	f := figure{Title: c.title, Href: c.href, Class: c.size.class, Width: c.size.width, Height: c.size.height}
	// With a class on everything the library writes no inline style, and the style sheet decides the colours.
	axis := chartdraw.Style{ClassName: "axis", FontStyle: chartdraw.FontStyle{FontSize: 9}}
	none := chartdraw.Hidden()
	drawing := chartdraw.Chart{
		Width: f.Width, Height: f.Height,
		Background:     chartdraw.Style{ClassName: "paper", Padding: chartdraw.Box{Top: 6, Left: 2, Right: 2, Bottom: 2, IsSet: true}},
		Canvas:         chartdraw.Style{ClassName: "paper"},
		XAxis:          chartdraw.XAxis{Style: axis, Ticks: c.xTicks(), GridMajorStyle: none, GridMinorStyle: none},
		YAxis:          chartdraw.YAxis{Style: axis, Ticks: c.yTicks(), GridMajorStyle: none, GridMinorStyle: none, Zero: chartdraw.GridLine{Style: none}},
		YAxisSecondary: chartdraw.YAxis{Style: none},
		Series:         []chartdraw.Series{plot{chart: &c, spots: &f.Spots}},
	}
	var svg strings.Builder
	v.ok(drawing.Render(chartdraw.SVG, &svg))
	f.SVG = template.HTML(svg.String()) //nolint:gosec // See figure.SVG.
	for _, s := range c.series {
		if len(c.series) > 1 && !strings.HasSuffix(s.class, " dashed") {
			f.Legend = append(f.Legend, legendEntry{s.name, s.class})
		}
	}
	return f
}

func (c *chart) xTicks() []chartdraw.Tick {
	ticks := []chartdraw.Tick{{Value: 0}}
	for i, s := range c.slots {
		if s.label != "" {
			ticks = append(ticks, chartdraw.Tick{Value: float64(i) + 0.5, Label: s.label})
		}
	}
	return append(ticks, chartdraw.Tick{Value: float64(max(len(c.slots), 1))})
}

// yTicks are round numbers that span zero and every value.
func (c *chart) yTicks() (ticks []chartdraw.Tick) {
	var low, high float64
	for i := range c.slots {
		var stack float64
		for _, s := range c.series {
			if y := s.values[i]; !math.IsNaN(y) {
				if s.bars {
					stack += y
					y = stack
				}
				low, high = min(low, y), max(high, y)
			}
		}
	}
	if high-low < 1e-9 {
		high = 1
	}
	step := math.Pow(10, math.Floor(math.Log10((high-low)/4)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if step*factor*4 >= high-low || factor == 10 {
			step *= factor
			break
		}
	}
	for i := math.Floor(low / step); i <= math.Ceil(high/step); i++ {
		ticks = append(ticks, chartdraw.Tick{Value: i * step, Label: c.format(i * step)})
	}
	return ticks
}

// plot draws all series as one of the library's, whose own neither stack nor leave gaps.
type plot struct {
	chartdraw.ContinuousSeries
	*chart
	spots *[]spot
}

func (p plot) Render(r chartdraw.Renderer, box chartdraw.Box, xs, ys chartdraw.Range, _ chartdraw.Style) {
	x := func(at float64) int { return box.Left + xs.Translate(at) }
	y := func(value float64) int { return box.Bottom - ys.Translate(value) }
	r.ResetStyle()
	r.SetClassName("grid")
	for _, tick := range p.yTicks() {
		r.MoveTo(box.Left, y(tick.Value))
		r.LineTo(box.Right, y(tick.Value))
	}
	r.Stroke()
	stacks := make([]float64, len(p.slots))
	for _, s := range p.series {
		for i, value := range s.values {
			left, right := x(float64(i)), x(float64(i+1))
			switch middle := (left + right) / 2; {
			case math.IsNaN(value), s.bars && value == 0:
			case s.bars:
				right = max(right-max((right-left)/8, 1), left+1)
				bottom := y(stacks[i])
				stacks[i] += value
				r.MoveTo(left, bottom)
				r.LineTo(left, y(stacks[i]))
				r.LineTo(right, y(stacks[i]))
				r.LineTo(right, bottom)
				r.Close()
			default:
				if i == 0 || math.IsNaN(s.values[i-1]) {
					r.MoveTo(middle, y(value)) // with the line to itself, a lone value is a dot
				}
				r.LineTo(middle, y(value))
			}
		}
		if r.SetClassName("line " + s.class); s.bars {
			r.SetClassName("bar " + s.class)
		}
		r.FillStroke()
	}
	for i, s := range p.slots {
		left := x(float64(i))
		*p.spots = append(*p.spots, spot{X: left, Width: x(float64(i+1)) - left, Tip: p.tip(i), Href: s.href})
	}
}

func (c *chart) tip(i int) string {
	lines := []string{c.slots[i].name}
	for _, s := range c.series {
		if value := s.values[i]; !math.IsNaN(value) && (value != 0 || len(c.series) == 1) {
			lines = append(lines, s.name+": "+c.format(value))
		}
	}
	return strings.Join(lines, "\n")
}
