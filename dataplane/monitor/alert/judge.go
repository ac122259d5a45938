package alert

import (
	"math"
	"slices"

	"github.com/millrace/millrace/dataplane/config"
)

// verdict says whether something holds. Only yes fires an alert, and only no clears one.
type verdict int

// The order makes min "and", and max "or".
const (
	no verdict = iota
	maybe
	yes
)

// none is the value of a minute that has none, such as the mean of no calls. It passes no test.
var none = math.NaN()

// bounds hold, for each minute, the least and the most that its value can be. They
// differ where data is lacking.
type bounds struct{ least, most []float64 }

func (b bounds) last(minutes int) bounds {
	if b.least == nil {
		return b
	}
	return bounds{least: b.least[len(b.least)-minutes:], most: b.most[len(b.most)-minutes:]}
}

// before leaves out the last minutes.
func (b bounds) before(minutes int) bounds {
	return bounds{least: b.least[:len(b.least)-minutes], most: b.most[:len(b.most)-minutes]}
}

func (b bounds) swapped() bounds { return bounds{least: b.most, most: b.least} }

// judge runs a condition's tests on the last of the values.
func judge(c config.Condition, values, baseline bounds) verdict {
	values, baseline = values.last(minutesOf(c)), baseline.last(minutesOf(c))
	result := yes
	for test, x := range c.Tests {
		switch {
		case passes(test, x, values, baseline):
		case passes(test, x, values.swapped(), baseline.swapped()):
			result = maybe
		default:
			return no
		}
	}
	return result
}

func minutesOf(c config.Condition) int { return max(c.Minutes, 1) }

func needsBaseline(test config.AlertTest) bool {
	return test == config.AscVal || test == config.DescVal || test == config.AscPer || test == config.DescPer
}

// passes takes each value at the bound that is worst for the test. Given swapped bounds, it
// therefore says whether the test could pass.
func passes(test config.AlertTest, x float64, v, base bounds) bool {
	last := len(v.least) - 1
	every := func(minutes int, holds func(i int) bool) bool {
		for i := range minutes {
			if !holds(i) {
				return false
			}
		}
		return true
	}
	// Percentages are multiplied out, so that 110 is exactly 10% above 100.
	above := func(value, other float64) bool { return value*100 >= other*(100+x) }
	below := func(value, other float64) bool { return value*100 <= other*(100-x) }
	switch test {
	case config.MaxVal:
		return every(last+1, func(i int) bool { return v.least[i] >= x })
	case config.MinVal:
		return every(last+1, func(i int) bool { return v.most[i] <= x })
	case config.SumMaxVal:
		return sum(v.least) >= x
	case config.SumMinVal:
		return sum(v.most) <= x
	case config.AscVal:
		return every(last+1, func(i int) bool { return v.least[i]-base.most[i] >= x })
	case config.DescVal:
		return every(last+1, func(i int) bool { return base.least[i]-v.most[i] >= x })
	case config.AscPer:
		return every(last+1, func(i int) bool { return base.least[i] > 0 && above(v.least[i], base.most[i]) })
	case config.DescPer:
		return every(last+1, func(i int) bool { return base.least[i] > 0 && below(v.most[i], base.least[i]) })
	case config.FluAscPer:
		return every(last, func(i int) bool { return v.least[last] > v.most[i] && above(v.least[last], v.most[i]) })
	case config.FluDescPer:
		return every(last, func(i int) bool { return v.most[last] < v.least[i] && below(v.most[last], v.least[i]) })
	}
	return false
}

// sum leaves out the minutes without a value, and is none if all are.
func sum(values []float64) float64 {
	values = slices.DeleteFunc(slices.Clone(values), math.IsNaN)
	if len(values) == 0 {
		return none
	}
	var total float64
	for _, v := range values {
		total += v
	}
	return total
}
