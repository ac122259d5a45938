package interop

import (
	"fmt"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/maven"
	"github.com/millrace/millrace/test/internal/need"
	"github.com/millrace/millrace/test/internal/process"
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

	shop, err := spring.Shop(filepath.Join(scratch, "spring"), w.nameServer(), w.topic, w.group)
	require.NoError(t, err)
	running, err := process.Start(shop, filepath.Join(t.TempDir(), "shop.log"))
	require.NoError(t, err)
	t.Cleanup(running.Kill)
	w.eventually(func() error {
		if running.Running() {
			return fmt.Errorf("the shop is still waiting for its orders:\n%s", running.Tail())
		}
		return nil
	})
	output := running.Tail()
	require.NoError(t, running.Stop(), output)
	received := regexp.MustCompile(`received \d+ \w+`).FindAllString(output, -1)
	require.ElementsMatch(t, []string{"received 1 tea", "received 2 cups", "received 3 biscuits"}, received, output)
}
