package cli

import (
	"fmt"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/millrace/millrace/dataplane/web/api"
)

func newStatus() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Print a server's role, contents and disk use",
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
		{"Ready", strconv.FormatBool(s.Ready)},
		{"Role", s.Role},
		{"Leader", s.Leader},
	}
	if b := s.Broker; b != nil {
		table = append(table,
			[]string{"Broker", b.Name + " in cluster " + b.Cluster},
			[]string{"Topics", strconv.Itoa(b.Topics)},
			[]string{"Groups", strconv.Itoa(b.Groups)},
			[]string{"Messages", strconv.FormatInt(b.Messages, 10)},
			[]string{"Broker disk", describeDisk(b.Disk)})
	}
	if m := s.Monitor; m != nil {
		table = append(table,
			[]string{"Period", m.PeriodStart.Format(time.RFC3339) + " to " + m.PeriodEnd.Format(time.RFC3339)},
			[]string{"Analyzer lag", describeBytes(m.LagBytes)},
			[]string{"Monitor disk", describeDisk(m.Disk)})
	}
	return table
}

func describeDisk(d api.Disk) string {
	text := fmt.Sprintf("%s used, %s free", describeBytes(d.UsedBytes), describeBytes(d.FreeBytes))
	if d.Refusing {
		text += "; FULL, so new data is refused"
	}
	return text
}

func describeBytes(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }
