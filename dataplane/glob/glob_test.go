package glob

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestMatchAgreesWithARegularExpression(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`[a/?*]{0,5}`).Draw(t, "pattern")
		name := rapid.StringMatching(`[a/?]{0,5}`).Draw(t, "name")
		expression := "^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$"
		require.Equal(t, regexp.MustCompile(expression).MatchString(name), Set{"other", pattern}.Match(name))
	})
}
