package alert

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/dataplane/config"
)

func exactly(values ...float64) bounds { return bounds{least: values, most: values} }

func judgeOne(test config.AlertTest, x float64, values, baseline bounds) verdict {
	return judge(config.Condition{Minutes: len(values.least), Tests: map[config.AlertTest]float64{test: x}}, values, baseline)
}

func TestEachTestAtItsThreshold(t *testing.T) {
	type minutes = []float64
	for _, c := range []struct {
		test         config.AlertTest
		x            float64
		holds, fails minutes
	}{
		{config.MaxVal, 5, minutes{5, 9}, minutes{4.9, 9}},
		{config.MinVal, 5, minutes{5, 0}, minutes{0, 5.1}},
		{config.MinVal, 5, minutes{0, 0}, minutes{0, none}},
		{config.SumMaxVal, 10, minutes{10, none}, minutes{4, 5}},
		{config.SumMinVal, 10, minutes{1, 9}, minutes{none, none}},
		{config.AscVal, 10, minutes{110, 210}, minutes{110, 209}},
		{config.DescVal, 10, minutes{90, 190}, minutes{91, 0}},
		{config.AscPer, 10, minutes{110, 220}, minutes{110, 219}},
		{config.DescPer, 10, minutes{90, 180}, minutes{90, 181}},
		{config.FluAscPer, 50, minutes{0, 100, 150}, minutes{101, 10, 150}},
		{config.FluAscPer, 50, minutes{0, 1}, minutes{0, 0}},
		{config.FluDescPer, 50, minutes{100, 300, 50}, minutes{99, 300, 50}},
		{config.FluDescPer, 50, minutes{1, 0}, minutes{0, 0}},
	} {
		baseline := exactly(0, 100, 200)
		require.Equal(t, yes, judgeOne(c.test, c.x, exactly(c.holds...), baseline), "%+v", c)
		require.Equal(t, no, judgeOne(c.test, c.x, exactly(c.fails...), baseline), "%+v", c)
	}
	require.Equal(t, no, judgeOne(config.AscPer, 10, exactly(5), exactly(0)))
	require.Equal(t, no, judgeOne(config.DescVal, 10, exactly(5), exactly(none)))
	both := config.Condition{Tests: map[config.AlertTest]float64{config.MaxVal: 1, config.MinVal: 3}}
	require.Equal(t, []verdict{yes, no}, []verdict{judge(both, exactly(9, 2), bounds{}), judge(both, exactly(2, 9), bounds{})})
}

// Whatever lacking data turns out to be, a verdict of yes or no stands.
func TestAFirmVerdictSurvivesTheMissingData(t *testing.T) {
	tests := []config.AlertTest{
		config.MaxVal, config.MinVal, config.SumMaxVal, config.SumMinVal, config.AscVal,
		config.DescVal, config.AscPer, config.DescPer, config.FluAscPer, config.FluDescPer,
	}
	rapid.Check(t, func(t *rapid.T) {
		number := func(label string) float64 { return float64(rapid.IntRange(0, 6).Draw(t, label)) }
		draw := func() (known, truth bounds) {
			for range 2 {
				value := number("value")
				known.least, known.most = append(known.least, max(value-number("below"), 0)), append(known.most, value+number("above"))
				truth = exactly(append(truth.least, value)...)
			}
			return known, truth
		}
		values, trueValues := draw()
		baseline, trueBaseline := draw()
		for _, test := range tests {
			for _, x := range []float64{0, 1, 3, 8, 50, 100} {
				if v := judgeOne(test, x, values, baseline); v != maybe {
					require.Equal(t, v, judgeOne(test, x, trueValues, trueBaseline), "%s %v", test, x)
				}
			}
		}
	})
}
