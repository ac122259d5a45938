package interop

import (
	"context"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/maven"
	"github.com/millrace/millrace/test/internal/need"
	"github.com/millrace/millrace/test/internal/rmq"
	"github.com/millrace/millrace/test/interop/spring"
)

func TestSpringBoot(t *testing.T) {
	t.Parallel()
	need.Met(t, "Maven and a JDK", maven.Installed())
	w := newWorld(t)
	// A consumer that starts before its topic exists finds it only at its next route query.
	w.sender(rmq.Go{}).sendEach(w.message(10))
	w.awaitRoute(w.topic)

	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	shop, err := spring.Shop(ctx, filepath.Join(scratch, "spring"), w.nameServer(), w.topic, w.group)
	require.NoError(t, err)
	output, err := shop.CombinedOutput()
	require.NoError(t, err, "%s", output)
	received := regexp.MustCompile(`received \d+ \w+`).FindAllString(string(output), -1)
	require.ElementsMatch(t, []string{"received 1 tea", "received 2 cups", "received 3 biscuits"}, received, "%s", output)
}
