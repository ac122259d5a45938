package cli

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/dataplane/cluster/admin"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

const (
	// clusterTimeout bounds one call, which may itself wait for an election and for other groups.
	clusterTimeout = 30 * time.Second
	drainPoll      = 500 * time.Millisecond
	drainNews      = 5 * time.Second
)

func newCluster() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cluster",
		Short: "Print or change the broker groups of a cluster",
		Long:  "Print the broker groups of a cluster, and its pinned topics. To add a group, start it with --group and --join.",
		Args:  arguments(0, 0),
	}
	port, output := peerFlags(cmd), formatFlag(cmd)
	cmd.AddCommand(newDrain(port), newUndrain(port), newRemoveGroup(port), newPin(port), newUnpin(port))
	cmd.RunE = port.administer(func(ctx context.Context, cmd *cobra.Command, client admin.Client, _ []string) error {
		list, err := client.List(ctx)
		if err != nil {
			return err
		}
		list.Pins = append([]admin.Pin{}, list.Pins...) // JSON has [] for none
		if err := show(cmd.OutOrStdout(), *output, list, groupsTable); err != nil || *output == "json" || len(list.Pins) == 0 {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout())
		return show(cmd.OutOrStdout(), *output, list, pinsTable)
	})
	return cmd
}

func (p *peerPort) administer(do func(context.Context, *cobra.Command, admin.Client, []string) error) func(*cobra.Command, []string) error {
	return p.run(func(cmd *cobra.Command, peers *peer.Client, args []string) error {
		// This tells a wrong port, or a server that is in no group, from a refusal.
		if _, err := reachGroup(cmd.Context(), peers, p.server); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), clusterTimeout)
		defer cancel()
		return do(ctx, cmd, admin.Client{Peers: peers, Address: p.String()}, args)
	})
}

func groupsTable(list admin.Cluster) [][]string {
	table := [][]string{{"GROUP", "STATE", "ADDRESS", "NOTE"}}
	for _, g := range list.Groups {
		table = append(table, []string{g.Name, string(g.State), g.Address, groupNote(g)})
	}
	return table
}

func groupNote(g admin.Group) string {
	var notes []string
	if !g.Reachable {
		notes = append(notes, "out of reach")
	}
	if g.Problem != "" {
		notes = append(notes, g.Problem)
	}
	if g.Left != nil {
		notes = append(notes, "left: "+g.Left.String())
	}
	return strings.Join(notes, ": ")
}

func pinsTable(list admin.Cluster) [][]string {
	table := [][]string{{"PINNED TOPIC", "GROUPS", "QUEUES"}}
	for _, pin := range list.Pins {
		table = append(table, []string{pin.Topic, strings.Join(pin.Groups, ","), strconv.Itoa(pin.Queues)})
	}
	return table
}

// done prints what a change has achieved, unless it failed.
func done(cmd *cobra.Command, err error, format string, args ...any) error {
	if err == nil {
		fmt.Fprintln(cmd.OutOrStdout(), printable(fmt.Sprintf(format, args...)))
	}
	return err
}

func newDrain(port *peerPort) *cobra.Command {
	cmd := &cobra.Command{Use: "drain GROUP", Short: "Stop new sends to a group, so that it can be removed", Args: arguments(1, 1)}
	wait := cmd.Flags().Bool("wait", false, "return only when nothing is left in the group")
	cmd.RunE = port.administer(func(ctx context.Context, cmd *cobra.Command, client admin.Client, args []string) error {
		if err := client.Drain(ctx, args[0]); err != nil || !*wait {
			return done(cmd, err, "Group %s is draining. `millrace cluster` shows what is left in it.", args[0])
		}
		return done(cmd, awaitDrained(cmd, client, args[0]), "Nothing is left in group %[1]s. `millrace cluster remove %[1]s` takes it out.", args[0])
	})
	return cmd
}

// awaitDrained rides out elections and restarts, since a drain can take days.
func awaitDrained(cmd *cobra.Command, client admin.Client, name string) error {
	var told time.Time
	for {
		ctx, cancel := context.WithTimeout(cmd.Context(), clusterTimeout)
		list, err := client.List(ctx)
		cancel()
		g, listed := list.Group(name)
		news := groupNote(g)
		switch {
		case err != nil:
			news = err.Error()
		case g.Drained():
			return nil
		case !listed || g.State != admin.Draining:
			return fmt.Errorf("group %s is no longer draining", name)
		}
		if time.Since(told) >= drainNews {
			told = time.Now()
			warn(cmd, "waiting: %s", news)
		}
		select {
		case <-time.After(drainPoll):
		case <-cmd.Context().Done():
			return fmt.Errorf("stopped waiting; group %s goes on draining", name)
		}
	}
}

func newUndrain(port *peerPort) *cobra.Command {
	return &cobra.Command{
		Use: "undrain GROUP", Short: "Let a group take sends again", Args: arguments(1, 1),
		RunE: port.administer(func(ctx context.Context, cmd *cobra.Command, client admin.Client, args []string) error {
			return done(cmd, client.Undrain(ctx, args[0]), "Group %s takes sends.", args[0])
		}),
	}
}

func newRemoveGroup(port *peerPort) *cobra.Command {
	cmd := &cobra.Command{Use: "remove GROUP", Short: "Take a drained group out of its cluster", Args: arguments(1, 1)}
	force := cmd.Flags().Bool("force", false, "give up the messages in a group that is draining, or gone for good")
	cmd.RunE = port.administer(func(ctx context.Context, cmd *cobra.Command, client admin.Client, args []string) error {
		return done(cmd, client.Remove(ctx, admin.Removal{Group: args[0], Force: *force}), "Group %s is out of the cluster, and can be stopped.", args[0])
	})
	return cmd
}

func newPin(port *peerPort) *cobra.Command {
	cmd := &cobra.Command{Use: "pin TOPIC GROUP...", Short: "Keep a topic's sends to some groups, even in an outage", Args: arguments(2, math.MaxInt)}
	queues := cmd.Flags().Int("queues", 0, "queues that take sends on each group (default: those that the topic has, or 4 for a new one)")
	cmd.RunE = port.administer(func(ctx context.Context, cmd *cobra.Command, client admin.Client, args []string) error {
		groups := strings.FieldsFunc(strings.Join(args[1:], ","), func(r rune) bool { return r == ',' || r == ' ' })
		if len(groups) == 0 {
			return fmt.Errorf("name a group, or run `millrace cluster unpin %s`", args[0])
		}
		err := client.Pin(ctx, admin.Pin{Topic: args[0], Groups: groups, Queues: *queues})
		return done(cmd, err, "Topic %s is pinned to %s.", args[0], strings.Join(groups, ", "))
	})
	return cmd
}

func newUnpin(port *peerPort) *cobra.Command {
	return &cobra.Command{
		Use: "unpin TOPIC", Short: "Spread a topic over all groups again", Args: arguments(1, 1),
		RunE: port.administer(func(ctx context.Context, cmd *cobra.Command, client admin.Client, args []string) error {
			return done(cmd, client.Unpin(ctx, args[0]), "Topic %s spreads over all groups.", args[0])
		}),
	}
}
