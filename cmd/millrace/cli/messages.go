package cli

import (
	"cmp"
	"encoding/base64"
	"maps"
	"net/url"
	"slices"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/dataplane/web/api"
)

func newMessages() *cobra.Command {
	cmd := &cobra.Command{
		Use: "messages [ID-OR-KEY]", Short: "Find messages by id, key or time, and see what each group has done with one", Args: arguments(0, 1),
		Example: "  millrace messages order-1042\n  millrace messages --topic orders --from 10m --search refund\n  millrace messages show 42@millrace",
	}
	s := httpFlag(cmd)
	cmd.Flags().String("topic", "", "the topic, which is needed without an id or key")
	cmd.Flags().String("from", "", "stored from this time on: in RFC 3339, or how long ago, as in 2h")
	cmd.Flags().String("to", "", "stored before this time")
	pass(cmd, "topic", "from", "to")

	show := &cobra.Command{Use: "show REF", Short: "Print a message, and what each group has done with it", Args: arguments(1, 1)}
	delayed := &cobra.Command{Use: "delayed", Short: "List the messages that are not due yet", Args: arguments(0, 0)}
	delayed.Flags().String("topic", "", "only those of this topic")
	delayed.Flags().String("from", "", "only those due from this time on, in RFC 3339")
	pass(delayed, "topic", "from")
	cmd.AddCommand(asking(show, s, "GET messages/%s", messageTable), listing(delayed, s, "delays", "dueAt", "DUE TOPIC ID KEYS BODY", func(m api.Message) []string {
		return cells(m.DueAt, m.Topic, m.ID, m.Keys, m.Preview)
	}))
	return listing(cmd, s, "messages", "storedAt", "REF TIME TOPIC ID TAGS KEYS BODY", func(m api.Message) []string {
		return cells(cmp.Or(m.Ref, "delayed"), cmp.Or(m.StoredAt, m.DueAt), m.Topic, m.ID, m.Tags, m.Keys, m.Preview)
	}, moment("from", "to"), func(query url.Values, args []string) error {
		query["key"] = args
		return nil
	})
}

func messageTable(m api.MessageDetail) [][]string {
	rows := [][]string{
		cells("ID", m.ID), cells("Topic", m.Topic), cells("Broker", m.Broker), cells("Queue", m.Queue), cells("Offset", m.Offset),
		cells("Stored", m.StoredAt), cells("Sent from", m.BornHost), cells("Tags", m.Tags),
	}
	for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
		rows = append(rows, cells(name, m.Properties[name]))
	}
	body := cells("Body", m.Body)
	if m.BodyBase64 != nil {
		body = cells("Body, in Base64", base64.StdEncoding.EncodeToString(m.BodyBase64))
	}
	return append(append(rows, body, nil), table("GROUP STATE FAILURES UNTIL CONSUMER COPY", m.Fates, func(f api.Fate) []string {
		return cells(f.Group, f.State, f.Failures, f.Until, cmp.Or(f.Consumer, f.Member), f.Ref)
	})...)
}
