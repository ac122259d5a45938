package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/dataplane/client"
)

func newTail() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tail TOPIC",
		Short: "Print a topic's messages as they arrive",
		Long: `Print the body of each message of TOPIC, one a line, until interrupted.

With --group, consume as a member of that group, and acknowledge what is printed.`,
		Example: "  millrace tail orders --from-beginning --count 10\n  millrace tail orders --group audit",
		Args:    arguments(1, 1),
	}
	server := brokerFlag(cmd)
	group := cmd.Flags().String("group", "", "the consumer group to take messages for")
	fromStart := cmd.Flags().Bool("from-beginning", false, "start at the oldest stored message, unless the group has begun already")
	count := cmd.Flags().Uint64("count", 0, "stop after this many messages")
	tags := cmd.Flags().StringArray("tag", nil, "print only messages with this tag; may be repeated")
	where := cmd.Flags().String("where", "", "print only messages whose properties satisfy this SQL92 condition")
	cmd.MarkFlagsMutuallyExclusive("tag", "where")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, err := server.clientConfig()
		if err != nil {
			return err
		}
		filter, notice := client.Tags(*tags...), func(err error) { warn(cmd, "%v", err) }
		if *where != "" {
			filter = client.SQL(*where)
		}
		out := newPrinter(cmd)
		if cmd.Flags().Changed("count") {
			out.left = *count
		}
		if *group == "" {
			err = out.read(cfg, client.ReaderOptions{Topic: args[0], FromStart: *fromStart, Filter: filter, Notice: notice})
		} else {
			err = out.consume(cfg, client.ConsumerOptions{Topic: args[0], Group: *group, FromStart: *fromStart, Filter: filter, Notice: notice, Concurrency: 1})
		}
		// These are how tail usually ends.
		if errors.Is(err, context.Canceled) || out.hungUp(err) {
			return nil
		}
		return server.explain(err)
	}
	return cmd
}

// printer writes bodies to standard output.
type printer struct {
	*bufio.Writer
	cmd      *cobra.Command
	terminal bool
	left     uint64
	// printed counts the bytes that were given to the buffer.
	printed int64
	out     *counting
}

// counting knows how many bytes its writer has taken.
type counting struct {
	io.Writer
	written int64
}

func (c *counting) Write(p []byte) (int, error) {
	n, err := c.Writer.Write(p)
	c.written += int64(n)
	return n, err
}

func newPrinter(cmd *cobra.Command) *printer {
	out := &counting{Writer: cmd.OutOrStdout()}
	return &printer{
		Writer: bufio.NewWriterSize(out, 64<<10), out: out,
		cmd: cmd, terminal: isTerminal(cmd.OutOrStdout()), left: math.MaxUint64,
	}
}

// print leaves it to Flush to report a failed write.
func (p *printer) print(d *client.Delivery) {
	body, err := d.Body()
	if err != nil {
		warn(p.cmd, "message %s is printed as stored: %v", d.ID(), err)
	}
	if p.terminal {
		body = []byte(printable(string(body)))
	}
	_, _ = p.Write(body)
	_ = p.WriteByte('\n')
	p.left, p.printed = p.left-1, p.printed+int64(len(body))+1
}

// hungUp reports whether err is only that the output's reader has had enough.
func (p *printer) hungUp(err error) bool {
	return errors.Is(err, syscall.EPIPE) && errors.Is(err, p.Flush())
}

func (p *printer) read(cfg client.Config, opts client.ReaderOptions) error {
	reader, err := client.NewReader(p.cmd.Context(), cfg, opts)
	if err != nil {
		return err
	}
	defer reader.Close()
	for p.left > 0 {
		batch, err := reader.Next(p.cmd.Context())
		if err != nil {
			return err
		}
		for i := range min(p.left, uint64(len(batch))) {
			p.print(&batch[i])
		}
		if err := p.Flush(); err != nil {
			return err
		}
	}
	return nil
}

func (p *printer) consume(cfg client.Config, opts client.ConsumerOptions) error {
	consumer, err := client.NewConsumer(p.cmd.Context(), cfg, opts)
	if err != nil {
		return err
	}
	defer consumer.Close()
	if p.left == 0 {
		return nil
	}
	// Killed by a closed pipe, the command would leave its messages on lease.
	closedPipe := make(chan os.Signal, 1)
	signal.Notify(closedPipe, syscall.SIGPIPE)
	defer signal.Stop(closedPipe)

	ctx, stop := context.WithCancel(p.cmd.Context())
	defer stop()
	var ends []int64
	err = consumer.RunBatches(ctx, func(_ context.Context, batch []client.Delivery) int {
		ends = ends[:0]
		for i := range min(p.left, uint64(len(batch))) {
			p.print(&batch[i])
			ends = append(ends, p.printed)
		}
		if p.Flush() != nil || p.left == 0 {
			stop()
		}
		// Only the lines that have been written whole are acknowledged.
		whole, _ := slices.BinarySearch(ends, p.out.written+1)
		return whole
	})
	return cmp.Or(err, p.Flush())
}
