package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/dataplane/backup"
	"github.com/millrace/millrace/dataplane/env"
)

func newInspect() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect DIR|FILE",
		Short: "Check every byte of a stopped server's data directory, or of a backup",
		Args:  arguments(1, 1),
	}
	f := formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		parts, err := inspect(cmd, args[0])
		if err != nil {
			return err
		}
		if err := show(cmd.OutOrStdout(), *f, parts, partRows); err != nil {
			return err
		}
		if slices.ContainsFunc(parts, func(p backup.Part) bool { return len(p.Faults) > 0 }) {
			return errors.New("there is damage: a member of a replicated group repairs itself when it runs, and a lone server needs `millrace restore`")
		}
		return nil
	}
	return cmd
}

func inspect(cmd *cobra.Command, path string) ([]backup.Part, error) {
	file, err := os.Open(path) //nolint:gosec // The user names their own file.
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.IsDir() {
		m, err := checkBackup(cmd, file)
		return []backup.Part{{Name: "backup", Holds: describeBackup(m), Faults: append([]string{}, m.Damage...)}}, err
	}
	e := env.System()
	if !backup.Occupied(e, path) {
		return nil, fmt.Errorf("%s is not a data directory: it has no %s or %s in it, or is being restored", path, backup.BrokerDir, backup.MonitorDir)
	}
	lock, err := e.LockDir(path)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	return backup.Inspect(e, path), nil
}

func partRows(parts []backup.Part) [][]string {
	rows := [][]string{{"PART", "STATE", "DETAIL"}}
	for _, p := range parts {
		if len(p.Faults) == 0 {
			rows = append(rows, []string{p.Name, "sound", p.Holds})
		}
		for _, fault := range p.Faults {
			rows = append(rows, []string{p.Name, "damaged", fault})
		}
	}
	return rows
}
