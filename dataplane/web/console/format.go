package console

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// nothing stands for a value that does not exist. Numbers use NaN for that.
const nothing = "–"

// amount writes a number with separators, and with decimals only while they matter.
func amount(x float64) string {
	switch size := math.Abs(x); {
	case math.IsNaN(x):
		return nothing
	case size >= 1e15 || size > 0 && size < 1:
		return strconv.FormatFloat(x, 'g', 2, 64)
	case size >= 100:
		return humanize.Commaf(math.Round(x))
	default:
		return humanize.Ftoa(math.Round(x*10) / 10)
	}
}

// compact is amount where there is little room.
func compact(x float64) string {
	if math.Abs(x) < 10_000 {
		return amount(x)
	}
	value, prefix := humanize.ComputeSI(x)
	return amount(value) + prefix
}

func millis(ms float64) string {
	switch size := math.Abs(ms); {
	case math.IsNaN(ms):
		return nothing
	case size < 1000:
		return amount(ms) + " ms"
	case size < 60_000:
		return humanize.Ftoa(math.Round(ms/10)/100) + " s"
	default:
		return seconds(ms / 1000)
	}
}

func seconds(s float64) string {
	switch size := math.Abs(s); {
	case math.IsNaN(s):
		return nothing
	case size < 60:
		return amount(math.Round(s)) + " s"
	case size < 3600:
		return amount(s/60) + " min"
	case size < 48*3600:
		return amount(s/3600) + " h"
	default:
		return amount(s/86400) + " days"
	}
}

func percent(share float64) string {
	switch {
	case math.IsNaN(share):
		return nothing
	case share > 0 && share < 0.0001:
		return "<0.01%"
	default:
		return amount(share*100) + "%"
	}
}

// change writes a ratio of now to before as a gain or a loss.
func change(ratio float64) string {
	if math.IsNaN(ratio) {
		return nothing
	}
	return strings.Replace(fmt.Sprintf("%+d%%", int64(math.Round((ratio-1)*100))), "-", "−", 1)
}

func byteSize(bytes float64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func quotient(a, b float64) float64 {
	if b == 0 {
		return math.NaN()
	}
	return a / b
}

// counted writes "1 domain" or "2,000 domains".
func counted[N int | int64 | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return amount(float64(n)) + " " + noun
}

func sentenceCase(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + text[size:]
}

// sentence turns an error's text into one.
func sentence(text string) string { return sentenceCase(strings.TrimSuffix(text, ".") + ".") }

// clock writes a time in the console's zone, with its date unless that is today's.
func (v *visit) clock(t time.Time, layout string) string {
	switch t = t.In(v.now.Location()); {
	case t.IsZero():
		return nothing
	case t.Year() != v.now.Year():
		return t.Format("Jan 2 2006, " + layout)
	case t.YearDay() != v.now.YearDay():
		return t.Format("Jan 2, " + layout)
	default:
		return t.Format(layout)
	}
}

// moment shows a time to the second, and in full under the pointer.
func (v *visit) moment(t time.Time) cell {
	if t.IsZero() {
		return cell{Text: nothing, Tone: quiet}
	}
	return cell{Text: v.clock(t, time.TimeOnly), Tip: t.In(v.now.Location()).Format("2006-01-02 15:04:05.000 MST") + "\n" + humanize.RelTime(t, v.now, "ago", "from now")}
}
