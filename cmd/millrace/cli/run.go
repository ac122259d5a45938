package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"text/tabwriter"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/node"
)

// minProcs applies even on one core. The event loop and the commit loop each spend much of
// their time in a system call, and without a spare P the runtime polls to take theirs away.
const minProcs = 3

func newRun(version string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the server",
		Long:  "Run the server: a broker for RocketMQ clients and a monitor for CAT clients.\nFlags override the configuration file.",
		Args:  arguments(0, 0),
	}
	settings := newSettings(cmd.Flags())
	verbosity := cmd.Flags().CountP("verbose", "v", "log more; may be repeated")
	withDemo := cmd.Flags().Bool("demo", false, "also run a made-up shop, with its data in a temporary directory unless --data-dir names an empty one")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		resolve, serve := settings.resolve, func(cmd *cobra.Command, n *node.Node) error { return n.Wait(cmd.Context().Done()) }
		if *withDemo {
			d, err := newDemoRun(cmd)
			if err != nil {
				return err
			}
			defer d.cleanUp()
			resolve, serve = d.configure(resolve), d.serve
		}
		c, err := resolve()
		if err != nil {
			return err
		}
		if err := c.CheckCutoverAccess(); err != nil {
			return err
		}
		if runtime.GOMAXPROCS(0) < minProcs {
			runtime.GOMAXPROCS(minProcs)
		}
		e := env.System()
		e.Log = logr.FromSlogHandler(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.Level(-*verbosity)}))
		n, err := node.Start(e, c, version)
		if err != nil {
			return withPortFlag(err, c)
		}
		printAddresses(cmd.OutOrStdout(), version, c, n.Addresses())
		if path := n.AdministratorFile(); path != "" {
			fmt.Fprintf(cmd.OutOrStdout(), "No users are listed (--users), so there is one administrator, whose key and secret are in %s\n", path)
		}
		n.Watch(resolve)
		return errors.Join(serve(cmd, n), n.Close())
	}
	return cmd
}

// withPortFlag says how to move a port that is in use.
func withPortFlag(err error, c config.Config) error {
	failed, ok := errors.AsType[*net.OpError](err)
	if !ok || !errors.Is(err, syscall.EADDRINUSE) {
		return err
	}
	addr, _ := netip.ParseAddrPort(failed.Addr.String())
	for _, port := range portFlags {
		if *port.field(&c) == addr.Port() {
			return fmt.Errorf("%w: choose another port with --%s, or another address with --listen", err, port.name)
		}
	}
	return err
}

func printAddresses(out io.Writer, version string, c config.Config, a node.Addresses) {
	state := "is ready"
	if len(c.Peers) > 1 {
		state = "has started as " + c.Name // and is ready once it knows the leader
	}
	fmt.Fprintf(out, "Millrace %s %s (pid %d), with its data in %s\n", version, state, os.Getpid(), c.DataDir)
	// 0.0.0.0 is no address to give a client.
	at := func(addr netip.AddrPort) string {
		if c.Advertise != "" && addr.Addr().IsUnspecified() {
			return net.JoinHostPort(c.Advertise, strconv.Itoa(int(addr.Port())))
		}
		return addr.String()
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if c.Broker.Enabled {
		fmt.Fprintf(table, "  RocketMQ name server\t%s\n  RocketMQ broker\t%s (VIP %s)\n", at(a.NameServer), at(a.Broker), at(a.VIP))
		fmt.Fprintf(table, "  QMQ\thttp://%s/meta/address (broker %s)\n", at(a.HTTP), at(a.QMQ))
	}
	if c.Monitor.Enabled {
		fmt.Fprintf(table, "  CAT\t%s\n", at(a.CAT))
	}
	fmt.Fprintf(table, "  Console and HTTP API\thttp://%s\n", at(a.HTTP))
	if a.Peer.IsValid() {
		fmt.Fprintf(table, "  Peers\t%s\n", a.Peer)
	}
	_ = table.Flush() // the server runs whether or not anybody reads this
	if a.HTTP.Addr().IsLoopback() {
		return
	}
	if c.Broker.Enabled && len(c.Access.Anonymous.Topics) == 0 {
		fmt.Fprintln(out, "Beyond loopback no topic is open to anonymous callers until you name it: --anonymous-topics 'orders-*'")
	}
	if c.Monitor.Enabled && len(c.Access.Anonymous.Reports) == 0 {
		fmt.Fprintln(out, "Beyond loopback no report is open to anonymous callers until you name its domain: --anonymous-reports 'shop-*'")
	}
}
