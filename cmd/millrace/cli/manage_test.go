package cli_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/client/clienttest"
	"github.com/millrace/millrace/dataplane/web/api"
)

func TestTopicsGroupsAndMessages(t *testing.T) {
	t.Parallel()
	server := clienttest.Start(t)
	client, admin := shell{t, server.NameServer}, shell{t, server.HTTP}
	run := func(line string) string { return admin.run("", strings.Fields(line)...) }
	fails := func(line, cause string) { require.ErrorContains(t, admin.try("", strings.Fields(line)...).err, cause) }

	require.Regexp(t, `Queues +1\n(?s).*Retry limit +3\n`, run("topics set order.paid --queues 1 --retry-limit 3"))
	client.run("a\nb\x1b[2J\nc\n", "send", "order.paid", "--key", "k1")
	client.run("", "send", "order.paid", "later", "--delay", "1h")
	client.run("", "tail", "order.paid", "--group", "billing", "--from-beginning", "--count", "1")
	require.Regexp(t, `(?m)^order\|paid +1 +3 .* 1 +2$`, run("topics"))
	require.Regexp(t, `(?m)^billing +active +1 +\d +2 `, run("groups --sort -lag"))
	require.Regexp(t, `order\|paid +millrace +0 +1 +3 +2 `, run("groups lag billing"))
	require.Contains(t, run("messages delayed"), "later")

	require.Contains(t, run("messages --topic order.paid --from 1h"), `b\x1b[2J`)
	var found api.Page[api.Message]
	require.NoError(t, json.Unmarshal([]byte(run("messages k1 -o json")), &found))
	require.Regexp(t, `Body +a\n(?s).*billing +consumed`, run("messages show "+found.Items[2].Ref))

	require.Contains(t, run("groups reset billing --to 1h"), "would skip 0 messages and repeat 1")
	require.Contains(t, run("groups skip billing --yes"), "Skipped 2 messages")
	run("groups pause billing")
	require.Contains(t, run("groups"), "paused")
	require.Regexp(t, `pause group(?s).*reset group.*set topic`, run("changes"))

	complete := func(args ...string) string {
		return execute(t.Context(), nil, append([]string{"__complete", args[0], args[1], "--server", server.HTTP}, args[2:]...)...).stdout
	}
	require.Equal(t, "order.paid\n:4\n", complete("topics", "show", "or"))
	require.Equal(t, "billing\n:4\n", complete("groups", "lag", ""))
	require.Equal(t, "order.paid\n:4\n", complete("groups", "skip", "billing", "--topic", ""))

	fails("groups lag biling", "`millrace groups` lists them")
	fails("topics --sort size", "use one of deliverRate")
	fails("topics delete order.paid", "add --yes")
	run("groups delete billing --yes")
	run("topics delete order.paid --yes")
	require.Contains(t, admin.try("", "topics").stderr, "there are none")
}
