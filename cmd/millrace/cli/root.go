// Package cli holds the commands of the millrace program.
package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

// New returns the root command. It leaves printing an error to its caller.
func New(version string) *cobra.Command {
	root := &cobra.Command{
		Use:           "millrace",
		Short:         "A message broker and application monitor in one server",
		Version:       version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate("millrace {{.Version}}\n")
	root.SetFlagErrorFunc(usageError)
	root.AddCommand(
		newRun(version),
		newSend(),
		newTail(),
		newTopics(),
		newGroups(),
		newMessages(),
		newDeadLetters(),
		newClients(),
		newChanges(),
		newBench(),
		newReport(),
		newTrace(),
		newDomains(),
		newStatus(),
		newMembers(),
		newCluster(),
		newBackup(),
		newRestore(),
		newInspect(),
		newCerts(),
		newVersion(version),
	)
	offerNames(root)
	return root
}

func newVersion(version string) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print this program's version",
		Args:  arguments(0, 0),
		Run:   func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), "millrace", version) },
	}
}

// arguments accepts between least and most arguments.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usageError(cmd, errors.New("an argument is missing"))
		case len(args) > most && most == 0 && cmd.HasSubCommands():
			return usageError(cmd, fmt.Errorf("there is no command %q here", args[0]))
		case len(args) > most:
			return usageError(cmd, fmt.Errorf("%q is one argument too many; quote text that has spaces", args[most]))
		}
		return nil
	}
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nusage: %s\nhelp:  %s --help", err, cmd.UseLine(), cmd.CommandPath())
}
