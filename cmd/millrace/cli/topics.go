package cli

import (
	"net/url"
	"slices"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/dataplane/web/api"
)

func newTopics() *cobra.Command {
	cmd := &cobra.Command{Use: "topics", Short: "List topics with their rates, or show, set or delete one", Args: arguments(0, 0), Example: "  millrace topics --sort -sendRate"}
	s := httpFlag(cmd)
	cmd.Flags().Bool("internal", false, "also list the topics of retries and dead letters")
	pass(cmd, "internal")

	show := &cobra.Command{Use: "show TOPIC", Short: "Print a topic's settings, queues and groups", Args: arguments(1, 1)}
	remove := &cobra.Command{Use: "delete TOPIC", Short: "Delete a topic and its messages", Args: arguments(1, 1)}
	cmd.AddCommand(
		asking(show, s, "GET topics/%s", topicTable),
		newSetTopic(s),
		asking(remove, s, "DELETE topics/%s", saying("The topic is deleted"), confirmed(remove, "its messages are lost for good")),
	)
	return listing(cmd, s, "topics", "name, queues, messages, sendRate, deliverRate, groups, lag", "TOPIC QUEUES MESSAGES SENT/S DELIVERED/S GROUPS LAG", func(t api.Topic) []string {
		return cells(t.Name, t.Queues, t.Messages, t.SendRate, t.DeliverRate, t.Groups, t.Lag)
	})
}

func newSetTopic(s *server) *cobra.Command {
	cmd := &cobra.Command{
		Use: "set TOPIC", Aliases: []string{"create"}, Short: "Make a topic, or change the settings that are given", Args: arguments(1, 1),
		Example: "  millrace topics set orders --queues 8 --retry-limit 3",
	}
	cmd.Flags().Int("queues", 0, "queues on each broker group that take sends; 4 for a new topic")
	cmd.Flags().Int("retry-limit", 0, "the most retries that any group makes of its messages; 0 for no limit but the group's")
	cmd.Flags().Bool("no-send", false, "close it to producers; =false opens it again")
	cmd.Flags().Bool("no-consume", false, "close it to consumers; =false opens it again")
	pass(cmd, "queues", "retry-limit=retryLimit", "no-send=noSend", "no-consume=noConsume")
	return asking(cmd, s, "PUT topics/%s", topicTable)
}

func topicTable(t api.TopicDetail) [][]string {
	return slices.Concat(
		[][]string{
			cells("Topic", t.Name), cells("Queues", t.Queues), cells("Queues for sends", t.WriteQueues), cells("Retry limit", t.RetryLimit), cells("Pinned to", t.Pin),
			cells("Open to producers", !t.NoSend), cells("Open to consumers", !t.NoConsume), nil,
		},
		table("BROKER QUEUE MESSAGES FIRST NEXT LAST", t.QueueStates, func(q api.Queue) []string {
			return cells(q.Broker, q.Queue, q.Messages, q.MinOffset, q.NextOffset, q.LastStoredAt)
		}),
		[][]string{nil},
		subscriptionTable(t.Subscriptions),
	)
}

func newClients() *cobra.Command {
	cmd := &cobra.Command{Use: "clients", Short: "List the connected RocketMQ and QMQ clients", Args: arguments(0, 0)}
	cmd.Flags().String("group", "", "only those of this group")
	pass(cmd, "group")
	return listing(cmd, httpFlag(cmd), "clients", "id, protocol, role, group, address, language", "CLIENT PROTOCOL ROLE GROUP ADDRESS TOPICS", func(c api.Client) []string {
		return cells(c.ID, c.Protocol, c.Role, c.Group, c.Address, c.Topics)
	})
}

func newChanges() *cobra.Command {
	cmd := &cobra.Command{Use: "changes", Short: "List what administrators have changed", Args: arguments(0, 0)}
	return listing(cmd, httpFlag(cmd), "changes", "time, user, address, action, topic, group", "TIME USER FROM ACTION TOPIC GROUP DETAIL", func(c api.Change) []string {
		return cells(c.Time, c.User, c.Address, c.Action, c.Topic, c.Group, c.Detail)
	})
}

func fixed(name, value string) func(url.Values, []string) error {
	return func(query url.Values, _ []string) error {
		query.Set(name, value)
		return nil
	}
}
