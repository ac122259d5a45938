package cli

import (
	"bufio"
	"context"
	"errors"
	"math"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/millrace/millrace/dataplane/client"
)

func newTail() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tail TOPIC",
		Short: "Print a topic's messages as they arrive",
		Long: `Print the body of each message of TOPIC, one a line, until interrupted.

With --group, start where that group stopped, and commit what is printed.`,
		Example: "  millrace tail orders --from-beginning --count 10\n  millrace tail orders --group audit",
		Args:    arguments(1, 1),
	}
	server := brokerFlag(cmd)
	opts := client.ReaderOptions{Notice: func(err error) { warn(cmd, "%v", err) }}
	cmd.Flags().StringVar(&opts.Group, "group", "", "the consumer group whose offsets to resume and commit")
	cmd.Flags().BoolVar(&opts.FromStart, "from-beginning", false, "start at the oldest stored message, unless the group has an offset")
	count := cmd.Flags().Uint64("count", 0, "stop after this many messages")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		opts.Topic = args[0]
		if !cmd.Flags().Changed("count") {
			*count = math.MaxUint64
		}
		cfg, err := server.clientConfig()
		if err != nil {
			return err
		}
		reader, err := client.NewReader(cmd.Context(), cfg, opts)
		if err == nil {
			defer reader.Close()
			err = tail(cmd, reader, *count)
		}
		if errors.Is(err, context.Canceled) {
			return nil // An interrupt is how tail usually ends.
		}
		return server.explain(err)
	}
	return cmd
}

func tail(cmd *cobra.Command, reader *client.Reader, count uint64) error {
	file, isFile := cmd.OutOrStdout().(*os.File)
	terminal := isFile && term.IsTerminal(int(file.Fd()))
	out := bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10)
	for count > 0 {
		batch, err := reader.Next(cmd.Context())
		if err != nil {
			return err
		}
		batch = batch[:min(count, uint64(len(batch)))]
		count -= uint64(len(batch))
		for i := range batch {
			body, err := batch[i].Body()
			if err != nil {
				warn(cmd, "message %s is printed as stored: %v", batch[i].ID(), err)
			}
			if terminal {
				body = []byte(printable(string(body)))
			}
			// Flush reports a failed write.
			_, _ = out.Write(body)
			_ = out.WriteByte('\n')
		}
		if err := out.Flush(); err != nil {
			return err
		}
		// What is printed is committed, even if an interrupt came meanwhile.
		if err := reader.Commit(context.WithoutCancel(cmd.Context()), &batch[len(batch)-1]); err != nil {
			return err
		}
	}
	return nil
}
