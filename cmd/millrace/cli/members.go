package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/dataplane/node"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/web/api"
)

// membership is the JSON of `members`.
type membership struct {
	Group   string       `json:"group"`
	Term    uint64       `json:"term"`
	Leader  string       `json:"leader"`
	Members []api.Member `json:"members"`
}

func newMembers() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "members",
		Short: "Print or change the members of a broker group",
		Long:  "Print the members of a broker group. To add one, start it with --peers.",
		Args:  arguments(0, 0),
	}
	port, output := peerFlags(cmd), formatFlag(cmd)
	cmd.AddCommand(newRemoveMember(port), newHandOver(port), newDigest(port))
	cmd.RunE = port.run(func(cmd *cobra.Command, client *peer.Client, _ []string) error {
		g, err := reachGroup(cmd.Context(), client, port.server)
		if err != nil {
			return err
		}
		view, err := g.leader(cmd.Context())
		if err != nil {
			warn(cmd, "%v, so this is the view of %s", err, g.view.Self.Name)
			view = g.view
		}
		answer := membership{Group: view.Group, Term: view.Term, Leader: view.Leader.Name, Members: node.DescribeMembers(&view, view.Progress)}
		return show(cmd.OutOrStdout(), *output, answer, membersTable)
	})
	return cmd
}

func membersTable(group membership) [][]string {
	table := [][]string{{"NAME", "ROLE", "STATE", "LAG", "ADDRESS"}}
	for _, m := range group.Members {
		lag := "-"
		if m.Lag != nil {
			lag = strconv.FormatUint(*m.Lag, 10)
		}
		table = append(table, []string{m.Name, m.Role, m.State, lag, m.Address})
	}
	return table
}

func timeoutFlag(cmd *cobra.Command, timeout time.Duration) *time.Duration {
	return cmd.Flags().Duration("timeout", timeout, "how long to wait")
}

func checkMember(view peer.Info, name string) error {
	var names []string
	for _, m := range view.Members {
		names = append(names, m.Name)
	}
	if !slices.Contains(names, name) {
		return fmt.Errorf("no member is named %q: the group has %s", name, strings.Join(names, ", "))
	}
	return nil
}

func newRemoveMember(port *peerPort) *cobra.Command {
	cmd := &cobra.Command{Use: "remove NAME", Short: "Take a member out of its group", Args: arguments(1, 1)}
	timeout := timeoutFlag(cmd, time.Minute)
	cmd.RunE = port.run(func(cmd *cobra.Command, client *peer.Client, args []string) error {
		g, err := reachGroup(cmd.Context(), client, port.server)
		if err != nil {
			return err
		}
		name, asked := args[0], false
		return g.change(cmd, *timeout, func(ctx context.Context, leader peer.Peer, view peer.Info) (bool, error) {
			switch absent := checkMember(view, name); {
			case absent != nil && !asked:
				return true, absent
			case absent != nil:
				fmt.Fprintf(cmd.OutOrStdout(), "Removed %s. Stop it for good: if it is started again, it rejoins.\n", printable(name))
				return true, nil
			case len(view.Members) == 1:
				return true, errors.New("a group's last member cannot be removed")
			}
			asked = true
			return false, leader.Remove(ctx, name)
		})
	})
	return cmd
}

func newHandOver(port *peerPort) *cobra.Command {
	cmd := &cobra.Command{Use: "handover [NAME]", Short: "Pass the lead to the named member, or to any other", Args: arguments(0, 1)}
	timeout := timeoutFlag(cmd, time.Minute)
	cmd.RunE = port.run(func(cmd *cobra.Command, client *peer.Client, args []string) error {
		g, err := reachGroup(cmd.Context(), client, port.server)
		if err != nil {
			return err
		}
		name := strings.Join(args, "")
		var first peer.ID
		return g.change(cmd, *timeout, func(ctx context.Context, leader peer.Peer, view peer.Info) (bool, error) {
			first = cmp.Or(first, view.Self.ID)
			switch absent := checkMember(view, name); {
			case name != "" && absent != nil:
				return true, absent
			case view.Yielding:
				return false, nil
			case name == view.Self.Name || name == "" && view.Self.ID != first:
				fmt.Fprintf(cmd.OutOrStdout(), "%s leads, in term %d\n", printable(view.Self.Name), view.Term)
				return true, nil
			case len(view.Members) == 1:
				return true, errors.New("the group has no other member")
			}
			return false, leader.HandOver(ctx, name)
		})
	})
	return cmd
}
