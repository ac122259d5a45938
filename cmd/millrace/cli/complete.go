package cli

import (
	"context"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/names"
	"github.com/millrace/millrace/dataplane/web/api"
)

const completionTimeout = 2 * time.Second

// offerNames completes the topics and groups of a command and of all below it, going by its usage line and its flags.
func offerNames(cmd *cobra.Command) {
	for word, list := range map[string]string{"topic": "topics", "group": "groups"} {
		if usage := strings.Fields(cmd.Use); len(usage) > 1 && usage[1] == strings.ToUpper(word) && !aboutBrokerGroups(cmd) {
			cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
				if len(args) > 0 {
					return nil, cobra.ShellCompDirectiveNoFileComp
				}
				return namesIn(list)(cmd, args, typed)
			}
		}
		if cmd.Flag(word) != nil && cmd.Flag("server") != nil {
			_ = cmd.RegisterFlagCompletionFunc(word, namesIn(list)) // fails only for an inherited flag, which has it already
		}
	}
	for _, below := range cmd.Commands() {
		offerNames(below)
	}
}

func aboutBrokerGroups(cmd *cobra.Command) bool {
	return cmd.HasParent() && cmd.Parent().Name() == "cluster"
}

// namesIn asks the HTTP port, which for a command that uses another is taken to be the default one.
func namesIn(list string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) (found []string, _ cobra.ShellCompDirective) {
		s, _ := cmd.Flag("server").Value.(*server)
		if s.portName != "HTTP" {
			s.port = strconv.Itoa(int(config.Default().Ports.HTTP))
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		// Without an answer there is nothing to offer.
		page, _ := get[api.Page[struct{ Name string }]](ctx, s, list, url.Values{"search": {typed}, "perPage": {strconv.Itoa(api.MaxPerPage)}})
		for _, item := range page.Items {
			// A dot stands for a bar, and needs no quotes.
			if name := strings.ReplaceAll(item.Name, "|", "."); strings.HasPrefix(item.Name, names.Canonical(typed)) && name == printable(name) {
				found = append(found, name)
			}
		}
		return found, cobra.ShellCompDirectiveNoFileComp
	}
}
