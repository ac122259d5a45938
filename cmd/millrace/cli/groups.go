package cli

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/dataplane/web/api"
)

func newGroups() *cobra.Command {
	cmd := &cobra.Command{Use: "groups", Short: "List consumer groups with their lag, or reset, pause or delete one", Args: arguments(0, 0), Example: "  millrace groups --sort -lag"}
	s := httpFlag(cmd)
	about := func(verb, short string) *cobra.Command {
		return &cobra.Command{Use: verb + " GROUP", Short: short, Args: arguments(1, 1)}
	}
	lag := about("lag", "Print a group's lag in each topic and queue, and its members")
	lag.Aliases = []string{"show"}

	reset := resetFlags(about("reset", "Move a group back or forward; without --yes, say what that would do"))
	reset.Example = "  millrace groups reset billing --to 2h\n  millrace groups reset billing --topic orders --to earliest --yes"
	reset.Flags().String("to", "", "earliest, latest, a time in RFC 3339, or how long ago, as in 2h")
	reset.Flags().Int64("offset", 0, "in place of --to, with --topic and --queue")
	reset.Flags().Int("queue", 0, "only this queue of --topic")
	reset.Flags().String("broker", "", "only this broker group")
	pass(reset, "to", "offset", "queue", "broker")
	reset.MarkFlagsOneRequired("to", "offset")
	skip := resetFlags(about("skip", "Skip all that waits for a group; without --yes, say how much that is"))

	remove := about("delete", "Delete a group, and its hold on messages")
	remove.Flags().Bool("keep-offsets", false, "let it go on where it was, if it comes back within 30 days")
	pass(remove, "keep-offsets=keepOffsets")

	purge := about("purge", "Delete a group's dead letters")
	purge.Flags().String("subject", "", "only those of this subject, for a QMQ group")
	pass(purge, "subject")

	cmd.AddCommand(
		asking(lag, s, "GET groups/%s", groupTable),
		asking(reset, s, "POST groups/%s/reset", planTable, moment("to"), previewing(reset)),
		asking(skip, s, "POST groups/%s/reset", planTable, fixed("to", "latest"), previewing(skip)),
		asking(about("pause", "Stop a group's messages, which it goes on holding"), s, "POST groups/%s/pause", saying("The group is paused")),
		asking(about("resume", "End a group's pause"), s, "POST groups/%s/resume", saying("The group is resumed")),
		asking(remove, s, "DELETE groups/%s", saying("The group is deleted"), confirmed(remove, "what it has not consumed may then expire")),
		asking(purge, s, "POST groups/%s/dead-letters/purge", func(d api.Done) [][]string { return [][]string{cells("Purged:", d.Messages)} },
			fixed("all", "true"), confirmed(purge, "the dead letters are lost for good")),
	)
	const sorts = "name, topics, clients, lag, lagSeconds, leased, deliverRate, deadLetters"
	return listing(cmd, s, "groups", sorts, "GROUP STATE TOPICS CLIENTS LAG AGE DELIVERED/S DEAD", func(g api.Group) []string {
		return cells(g.Name, stateOf(g.Paused), g.Topics, g.Clients, g.Lag, age(g.Backlog), g.DeliverRate, g.DeadLetters)
	})
}

func resetFlags(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().String("topic", "", "only this topic")
	cmd.Flags().Bool("yes", false, "do it")
	pass(cmd, "topic")
	return cmd
}

func previewing(cmd *cobra.Command) func(url.Values, []string) error {
	return func(query url.Values, _ []string) error {
		yes, err := cmd.Flags().GetBool("yes")
		query.Set("preview", strconv.FormatBool(!yes))
		return err
	}
}

func stateOf(paused bool) string {
	if paused {
		return "paused"
	}
	return "active"
}

func age(b api.Backlog) time.Duration {
	return time.Duration(b.LagSeconds * float64(time.Second)).Round(time.Second)
}

func subscriptionTable(subs []api.Subscription) [][]string {
	return table("GROUP TOPIC STATE MODE LAG AGE LEASED DELIVERED/S FILTER", subs, func(s api.Subscription) []string {
		return cells(s.Group, s.Topic, stateOf(s.Paused), s.Mode, s.Lag, age(s.Backlog), s.Leased, s.DeliverRate, s.Filter)
	})
}

func groupTable(g api.GroupDetail) [][]string {
	rows := append(subscriptionTable(g.Subscriptions), nil, []string{"TOPIC", "BROKER", "QUEUE", "OFFSET", "NEXT", "LAG", "AGE"})
	for _, s := range g.Subscriptions {
		for _, q := range s.Queues {
			rows = append(rows, cells(s.Topic, q.Broker, q.Queue, q.Offset, q.NextOffset, q.Lag, age(q.Backlog)))
		}
	}
	return slices.Concat(rows, [][]string{nil}, table("CLIENT PROTOCOL ADDRESS", g.Members, func(c api.Client) []string { return cells(c.ID, c.Protocol, c.Address) }))
}

func planTable(p api.ResetPlan) [][]string {
	summary := "Skipped %d messages, and repeating %d"
	if p.Preview {
		summary = "This would skip %d messages and repeat %d: add --yes to do it"
	}
	return append(table("TOPIC BROKER QUEUE FROM TO LAG NEW-LAG", p.Moves, func(m api.Move) []string {
		return cells(m.Topic, m.Broker, m.Queue, m.From, m.To, m.LagBefore, m.LagAfter)
	}), nil, []string{fmt.Sprintf(summary, p.Skipped, p.Repeated)})
}
