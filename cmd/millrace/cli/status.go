package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/millrace/millrace/dataplane/cluster/admin"
	"github.com/millrace/millrace/dataplane/web/api"
)

func newStatus() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Print a server's role, group, contents and disk use",
		Args:  arguments(0, 0),
	}
	server, output := httpFlag(cmd), formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		status, err := get[api.Status](cmd.Context(), server, "status", nil)
		if err != nil {
			return err
		}
		return show(cmd.OutOrStdout(), *output, status, statusTable)
	}
	return cmd
}

func statusTable(s api.Status) [][]string {
	table := [][]string{
		{"Name", s.Name},
		{"Version", s.Version},
		{"Format", fmt.Sprintf("%d, and reads up to %d", s.Format, s.HighestFormat)},
		{"Ready", strconv.FormatBool(s.Ready)},
		{"Role", s.Role},
		{"Leader", s.Leader},
	}
	if b := s.Broker; b != nil {
		table = append(table,
			[]string{"Term", strconv.FormatUint(b.Term, 10)})
		table = append(append(table, memberRows(b)...),
			[]string{"Broker", describeGroup(b)},
			[]string{"Topics", strconv.Itoa(b.Topics)},
			[]string{"Groups", strconv.Itoa(b.Groups)},
			[]string{"Messages", strconv.FormatInt(b.Messages, 10)},
			[]string{"Broker disk", describeDisk(b.Disk)})
	}
	if m := s.Monitor; m != nil {
		table = append(append(table, treeRows(m.Trees)...),
			[]string{"Period", m.PeriodStart.Format(time.RFC3339) + " to " + m.PeriodEnd.Format(time.RFC3339)},
			[]string{"Analyzer lag", describeBytes(m.LagBytes)},
			[]string{"Monitor disk", describeDisk(m.Disk)})
		if m.Shard.HandedOver {
			m.Shard.HandOver = "done; started as a shard that stays, it begins empty"
		}
		if m.Shard.HandOver != "" {
			table = append(table, []string{"Hand-over", m.Shard.HandOver})
		}
	}
	return table
}

func describeGroup(b *api.BrokerStatus) string {
	text := b.Name + " in cluster " + b.Cluster
	if b.ClusterState != "" && b.ClusterState != string(admin.Active) {
		text += "; " + b.ClusterState + ", so it takes no sends: see `millrace cluster`"
	}
	return text
}

// memberRows says nothing of a lone server that is well.
func memberRows(b *api.BrokerStatus) (rows [][]string) {
	for _, m := range b.Members {
		text := m.Role + ", lag unknown"
		if m.Lag != nil {
			text = fmt.Sprintf("%s, %s, lag %d", m.Role, m.State, *m.Lag)
		}
		if len(b.Members) > 1 {
			rows = append(rows, []string{"Member " + m.Name, text})
		}
	}
	if b.Removed {
		rows = append(rows, []string{"Removed", "the group has dropped this server; a restart makes it join again"})
	}
	if b.Damaged {
		rows = append(rows, []string{"Damaged", "part of its disk is unreadable; its log says which"})
	}
	if b.Waiting != "" {
		rows = append(rows, []string{"Waiting", b.Waiting})
	}
	return rows
}

func treeRows(trees api.Trees) [][]string {
	rows := [][]string{{"Trees", fmt.Sprintf("%d counted, %d of them late", trees.Counted, trees.Late)}}
	var refused []string
	for _, reason := range slices.Sorted(maps.Keys(trees.Refused)) {
		refused = append(refused, fmt.Sprintf("%d %s", trees.Refused[reason], reason))
	}
	if len(refused) > 0 {
		rows = append(rows, []string{"Refused trees", strings.Join(refused, ", ")})
	}
	return rows
}

func describeDisk(d api.Disk) string {
	text := fmt.Sprintf("%s used, %s free", describeBytes(d.UsedBytes), describeBytes(d.FreeBytes))
	if d.Refusing {
		text += "; FULL, so new data is refused"
	}
	return text
}

func describeBytes(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }
