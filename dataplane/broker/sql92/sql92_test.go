package sql92_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/dataplane/broker/sql92"
)

type row map[string]string

func (r row) Property(name string) []byte { return []byte(r[name]) }

var order = row{"n": "3", "price": "9.5", "id": "9007199254740993", "city": "O'Hare", "same": "O'Hare", "paid": "True", "app.kind": "web", "nan": "NaN"}

// verdict tells false from unknown by asking for the opposite as well.
func verdict(t require.TestingT, text string, of row) string {
	condition, err := sql92.Parse(text)
	require.NoError(t, err, text)
	opposite, err := sql92.Parse("NOT (" + text + "\n)")
	require.NoError(t, err, text)
	switch {
	case condition.Matches(of):
		return "true"
	case opposite.Matches(of):
		return "false"
	}
	return "unknown"
}

var verdicts = map[string][]string{
	"true": {
		"n = 3", "3 = n", "n = 3.0", "n = 3L", "n = '3'", "n <> 4", "n < 10", "n <= 3", "n >= +3", "n > -1", "price > 9", "price < 1e+1", "price > .5",
		"id = 9007199254740993", "id > 9007199254740992", "city = 'O''Hare'", "city = same", "app.kind = 'web'",
		"n BETWEEN 3 AND 4 AND paid", "n NOT BETWEEN 4 AND 5", "city IN ('a', 'O''Hare')", "n in (1, 3)", "city not in ('a')",
		"none IS NULL", "n is not null", "paid = TRUE", "paid <> false", "TRUE",
		"city CONTAINS 'Ha'", "city startswith 'O'", "city ENDSWITH 're'", "city NOT CONTAINS 'x'",
		"none = 1 OR n = 3", "n = 3 OR n = 4 AND n = 5", "NOT n = 4 AND NOT NOT n = 3", "\ufeffn /* count */ =\r\n3 -- three",
	},
	"false":   {"n = 4", "n = '3.0'", "n > 3", "id = 9007199254740992", "city = 'o''hare'", "city = ''", "n IS NULL", "none = 1 AND n = 4", "(n = 3 OR n = 4) AND n = 5", "city", "FALSE"},
	"unknown": {"none = 1", "N = 3", "none <> 'a'", "none IN ('a')", "none BETWEEN 1 AND 2", "none CONTAINS 'a'", "city > 1", "nan < 1", "none = 1 OR n = 4", "none = 1 AND n = 3"},
}

func TestVerdicts(t *testing.T) {
	for want, texts := range verdicts {
		for _, text := range texts {
			require.Equal(t, want, verdict(t, text, order), text)
		}
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"":                "at byte 1 of the condition, and found the end",
		"a = ":            "expected a property, a number or quoted text at byte 5",
		"a = 'b":          `at byte 5 of the condition, and found "'"`,
		"a = NULL":        `found "NULL"`,
		"a LIKE 'b%'":     `expected AND, OR or the end at byte 3 of the condition, and found "LIKE"`,
		"a || b":          `found "|"`,
		"(a = 1":          "expected )",
		"a > 'b'":         "expected numbers or properties",
		"a = 1x":          "expected a number",
		"a = -b":          "expected a number",
		"a NOT 1":         "expected BETWEEN, IN",
		"a IN ()":         `found ")"`,
		"a CONTAINS 1":    "expected quoted text",
		"a IS 1":          "expected NULL",
		"a BETWEEN 1 OR ": "expected AND",
		"1":               "expected a comparison",
		"a = 1 /* open":   `found "/"`,

		strings.Repeat("(", 8000):                      "at most 64 levels",
		strings.Repeat("NOT ", sql92.MaxDepth+1) + "a": "at most 64 levels",
		strings.Repeat(" ", sql92.MaxBytes) + "a":      "the limit is 16384",
	} {
		_, err := sql92.Parse(text)
		require.ErrorContains(t, err, want, "%.40s", text)
	}
	_, err := sql92.Parse(strings.Repeat("NOT ", sql92.MaxDepth) + "a" + strings.Repeat(" OR a = 1", 1500))
	require.NoError(t, err, "length is not depth")
}

func TestWholeNumbersCompareAsInGo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a := rapid.Int64().Draw(t, "a")
		b := a ^ rapid.Int64().Draw(t, "difference")
		for op, want := range map[string]bool{"=": a == b, "<>": a != b, "<": a < b, "<=": a <= b, ">": a > b, ">=": a >= b} {
			require.Equal(t, fmt.Sprint(want), verdict(t, fmt.Sprintf("a %s %d", op, b), row{"a": fmt.Sprint(a)}))
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, texts := range verdicts {
		for _, text := range texts {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		condition, err := sql92.Parse(text)
		if err != nil {
			return
		}
		if opposite, err := sql92.Parse("NOT (" + text + "\n)"); err == nil {
			require.False(t, condition.Matches(order) && opposite.Matches(order))
		}
	})
}
