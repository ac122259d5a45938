package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/dataplane/client"
)

const (
	// previewRunes is how much of a body the table shows.
	previewRunes = 40
	// resendBatch bounds the dead letters that resend holds in memory.
	resendBatch = 1024
)

// letterFlags choose among a group's dead letters.
type letterFlags struct {
	*server
	subject, topic string
}

func newDeadLetters() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dead-letters",
		Short: "List the messages that a group has given up on, or send them again",
		Long: `List the messages that a consumer group has given up on, or send them again, in all broker groups.

A QMQ group keeps its dead letters by subject: name one with --subject.
To delete dead letters, use "millrace groups purge".`,
		Args: arguments(0, 0),
		// Cobra checks the arguments only of a command that runs.
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	f := &letterFlags{server: brokerFlag(cmd)}
	cmd.PersistentFlags().StringVar(&f.subject, "subject", "", "the subject, for a QMQ group")
	cmd.PersistentFlags().StringVar(&f.topic, "topic", "", "only those that were first sent to this topic")
	cmd.AddCommand(newListLetters(f), newResendLetters(f))
	return cmd
}

// open also takes the name under which a client knows the dead letters.
func (f *letterFlags) open(group string) (*client.DeadLetters, error) {
	opts := client.DeadLetterOptions{Group: strings.TrimPrefix(group, "%DLQ%"), Subject: f.subject, Topic: f.topic}
	if rest, qmq := strings.CutPrefix(group, "%DEAD_RETRY%"); qmq {
		opts.Subject, opts.Group, _ = strings.Cut(rest, "%")
	}
	cfg, err := f.clientConfig()
	if err != nil {
		return nil, err
	}
	return client.NewDeadLetters(cfg, opts), nil
}

// deadLetter is a row of the list.
type deadLetter struct {
	ID         string            `json:"id"`
	Topic      string            `json:"topic"`
	Broker     string            `json:"broker"`
	Offset     int64             `json:"offset"`
	Failures   int               `json:"failures"`
	Sent       time.Time         `json:"sent"`
	Died       time.Time         `json:"died"`
	Properties map[string]string `json:"properties"`
	Body       []byte            `json:"body"`
}

func newListLetters(f *letterFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list GROUP",
		Short:   "List a group's dead letters, oldest first in each broker group",
		Example: "  millrace dead-letters list billing\n  millrace dead-letters list billing --subject order.created -o json",
		Args:    arguments(1, 1),
	}
	output := formatFlag(cmd)
	count := cmd.Flags().Uint("count", 100, "the most to list")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		letters, err := f.open(args[0])
		if err != nil {
			return err
		}
		defer letters.Close()
		rows := []deadLetter{}
		var failure error
		for d, err := range letters.All(cmd.Context()) {
			if failure = cmp.Or(failure, err); err != nil {
				continue
			}
			if uint(len(rows)) == *count {
				warn(cmd, "there are more than these %d; raise --count to see them", *count)
				break
			}
			body, _ := d.Body() // as stored, at worst
			rows = append(rows, deadLetter{d.ID(), d.Topic, d.Queue.Broker, d.Offset, d.Failures, d.Sent, d.Stored, d.Properties(), body})
		}
		if len(rows) == 0 && failure != nil {
			return f.explain(failure)
		}
		return cmp.Or(show(cmd.OutOrStdout(), *output, rows, letterTable), f.explain(failure))
	}
	return cmd
}

func letterTable(letters []deadLetter) [][]string {
	table := [][]string{{"ID", "TOPIC", "BROKER", "FAILURES", "DIED", "BODY"}}
	for _, l := range letters {
		preview := fmt.Sprintf("%.*s", previewRunes, l.Body)
		if len(preview) < len(l.Body) {
			preview += "…"
		}
		table = append(table, []string{l.ID, l.Topic, l.Broker, strconv.Itoa(l.Failures), l.Died.Format(time.RFC3339), preview})
	}
	return table
}

func newResendLetters(f *letterFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "resend GROUP [ID...]",
		Short:   "Send dead letters to their group again",
		Long:    "Send the dead letters with these IDs, or all, to their group again. No other group gets them, and their failures are forgotten.",
		Example: "  millrace dead-letters resend billing 7F3A0C5B19E2D4480000000000000001\n  millrace dead-letters resend billing --all --topic orders",
	}
	all := cmd.Flags().Bool("all", false, "send every one that is there now")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 || *all == (len(args) > 1) {
			return usageError(cmd, errors.New("give a group, and either IDs or --all"))
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		letters, err := f.open(args[0])
		if err != nil {
			return err
		}
		defer letters.Close()
		found := map[string]bool{}
		for _, id := range args[1:] {
			found[id] = false
		}
		moved, err := resend(cmd, letters, func(d *client.Delivery) bool {
			_, named := found[d.ID()]
			if named {
				found[d.ID()] = true
			}
			return named || *all
		})
		if err == nil || moved > 0 {
			fmt.Fprintf(cmd.OutOrStdout(), "Sent again: %d\n", moved)
		}
		if maps.DeleteFunc(found, func(_ string, found bool) bool { return found }); err == nil && len(found) > 0 {
			err = fmt.Errorf("no such dead letter: %s", strings.Join(slices.Sorted(maps.Keys(found)), ", "))
		}
		return f.explain(err)
	}
	return cmd
}

// resend goes on past a broker group that fails, and returns the first failure.
func resend(cmd *cobra.Command, letters *client.DeadLetters, chosen func(*client.Delivery) bool) (moved int, failure error) {
	var total int64
	if isTerminal(cmd.ErrOrStderr()) {
		total = letters.AtMost(cmd.Context())
	}
	bar := newProgress(cmd, cmp.Or(total, -1))
	defer bar.Finish() //nolint:errcheck // It is only a picture.
	var batch []client.Place
	flush := func() {
		n, err := letters.Resend(cmd.Context(), batch...)
		moved, failure, batch = moved+n, cmp.Or(failure, err), batch[:0]
	}
	for d, err := range letters.All(cmd.Context()) {
		_ = bar.Add(1) // more may have died since they were counted
		if failure = cmp.Or(failure, err); err == nil && chosen(d) {
			if batch = append(batch, d.Place()); len(batch) == resendBatch {
				flush()
			}
		}
	}
	flush()
	return moved, failure
}
