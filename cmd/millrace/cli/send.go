package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/millrace/millrace/dataplane/client"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

func newSend() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "send TOPIC [BODY]",
		Short: "Send a message, or one for each line of standard input",
		Long: `Send BODY to TOPIC, which is created if need be. Without BODY, send one message
for each line of standard input that is not empty.

The command succeeds only once the server has confirmed every message.`,
		Example: "  millrace send orders 'hello, world'\n  seq 1000 | millrace send orders --tag test",
		Args:    arguments(1, 2),
	}
	server := brokerFlag(cmd)
	// One key for every run keeps all that this command sends in one order.
	message := client.Message{OrderKey: "millrace send"}
	cmd.Flags().StringVar(&message.Tag, "tag", "", "the tag that consumers filter by")
	cmd.Flags().StringArrayVar(&message.Keys, "key", nil, "a key of the message; may be repeated")
	cmd.Flags().DurationVar(&message.Delay, "delay", 0, "deliver this much later, such as 90s or 48h")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		message.Topic = args[0]
		cfg, err := server.clientConfig()
		if err != nil {
			return err
		}
		producer := client.NewProducer(cfg, client.ProducerOptions{})
		if len(args) == 1 {
			return sendLines(cmd.Context(), producer, server, message, cmd.InOrStdin())
		}
		defer producer.Close()
		message.Body = []byte(args[1])
		_, err = producer.Send(cmd.Context(), message)
		return server.explain(err)
	}
	return cmd
}

// sendLines sends message with each line as its body, and closes the producer.
func sendLines(ctx context.Context, producer *client.Producer, server *server, message client.Message, input io.Reader) error {
	sending, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	progress := lineProgress{firstFailed: math.MaxInt64}

	// Reading cannot be interrupted, so it must not keep the command from ending.
	finished := make(chan error, 1)
	go func() {
		finished <- eachLine(input, func(number int64, line []byte) error {
			message.Body = line
			return producer.SendAsync(sending, message, func(_ client.Receipt, err error) {
				if progress.note(number, err); err != nil {
					stop(err)
				}
			})
		})
	}()
	var err error
	select {
	case err = <-finished:
	case <-sending.Done():
		err = context.Cause(sending)
	}
	err = cmp.Or(producer.Close(), err)
	err = cmp.Or(progress.failure, err)
	if line := min(progress.lastConfirmed, progress.firstFailed-1); err != nil && line > 0 {
		return fmt.Errorf("%w; the input up to line %d is stored", server.explain(err), line)
	}
	return server.explain(err)
}

// lineProgress takes outcomes in any order: when a cluster's groups change, later lines go to another queue.
type lineProgress struct {
	mu                         sync.Mutex
	lastConfirmed, firstFailed int64
	failure                    error
}

func (p *lineProgress) note(line int64, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		p.lastConfirmed = max(p.lastConfirmed, line)
	} else if line < p.firstFailed {
		p.firstFailed, p.failure = line, err
	}
}

// eachLine visits the lines that are not empty, as soon as each is complete.
func eachLine(input io.Reader, visit func(number int64, line []byte) error) error {
	buffered := bufio.NewReaderSize(input, 64<<10)
	input = buffered
	// The decoder waits for three bytes, which would hold back a first line of "a\n".
	if first, _ := buffered.Peek(1); len(first) == 1 && first[0] >= 0xEF {
		input = transform.NewReader(buffered, unicode.BOMOverride(transform.Nop))
	}
	lines := bufio.NewScanner(input)
	lines.Buffer(make([]byte, 64<<10), wire.MaxBodyBytes+len("\r\n"))
	number := int64(1)
	for ; lines.Scan() && len(lines.Bytes()) <= wire.MaxBodyBytes; number++ {
		if line := lines.Bytes(); len(line) > 0 {
			if err := visit(number, line); err != nil {
				return err
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) || len(lines.Bytes()) > wire.MaxBodyBytes {
		return fmt.Errorf("line %d is longer than the %d MiB that a message can hold", number, wire.MaxBodyBytes>>20)
	}
	return lines.Err()
}
