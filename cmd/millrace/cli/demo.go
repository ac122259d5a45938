package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/dataplane/client"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/demo"
	"github.com/millrace/millrace/dataplane/node"
)

// demoMarker is the file by which a data directory says that it holds only made-up data.
const demoMarker = "DEMO"

// demoRun is what --demo adds to `run`.
type demoRun struct {
	dir              string
	temporary, fresh bool
}

// newDemoRun keeps made-up data away from real data. It ignores a directory that only the
// configuration file names, and refuses one from the flag that holds anything else.
func newDemoRun(cmd *cobra.Command) (d *demoRun, err error) {
	flag := cmd.Flags().Lookup("data-dir")
	d = &demoRun{dir: flag.Value.String(), temporary: !flag.Changed, fresh: true}
	if d.temporary {
		d.dir, err = os.MkdirTemp("", "millrace-demo-")
		return d, err
	}
	entries, err := os.ReadDir(d.dir)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return e.Name() == "lost+found" })
	if slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == demoMarker }) {
		d.fresh = len(entries) == 1
		return d, nil
	}
	if len(entries) > 0 {
		return nil, fmt.Errorf("%s holds data that is not the demo's: leave out --data-dir, or name an empty directory", d.dir)
	}
	if err := os.MkdirAll(d.dir, 0o700); err != nil {
		return nil, err
	}
	return d, os.WriteFile(filepath.Join(d.dir, demoMarker), []byte("Made by millrace run --demo, which may add to this directory.\n"), 0o600)
}

// configure returns resolve with the demo's settings laid over it.
func (d *demoRun) configure(resolve func() (config.Config, error)) func() (config.Config, error) {
	return func() (config.Config, error) {
		c, err := resolve()
		if err != nil {
			return c, err
		}
		if len(c.Access.Users) > 0 || c.Access.UsersFile != "" || c.TLS.Mode == config.TLSRequired {
			return c, errors.New("the demo's shop has no credentials or certificates of yours: leave out the users, and tls.mode required")
		}
		c.DataDir = d.dir
		err = demo.Configure(&c)
		return c, err
	}
}

// serve runs the shop until the server is to stop.
func (d *demoRun) serve(cmd *cobra.Command, n *node.Node) error {
	a := n.Addresses()
	opts := demo.Options{Messaging: client.Config{Server: dialable(a.NameServer)}, CAT: dialable(a.CAT), History: d.fresh}
	if path := n.AdministratorFile(); path != "" {
		c, err := (&security{credentialsFile: path}).credentials()
		if err != nil {
			return err
		}
		opts.Messaging.Key, opts.Messaging.Secret = c.Key, string(c.Secret)
	}
	fmt.Fprintf(cmd.OutOrStdout(), "A made-up shop is using this server. Watch it at http://%s\n", dialable(a.HTTP))
	if d.temporary {
		fmt.Fprintln(cmd.OutOrStdout(), "All data is deleted when the server stops.")
	}
	ctx, stop := context.WithCancel(cmd.Context())
	var shop sync.WaitGroup
	defer shop.Wait()
	defer stop()
	shop.Go(func() {
		// Somebody may have closed one of its topics, and still wants the server.
		if err := demo.Run(ctx, opts); err != nil {
			warn(cmd, "%v", err)
		}
	})
	return n.Wait(ctx.Done())
}

func (d *demoRun) cleanUp() {
	if d.temporary {
		_ = os.RemoveAll(d.dir) // what is left is the system's to clear
	}
}

// dialable returns where this machine reaches a port that it has opened.
func dialable(addr netip.AddrPort) string {
	if addr.Addr().IsUnspecified() {
		return net.JoinHostPort("localhost", strconv.Itoa(int(addr.Port())))
	}
	return addr.String()
}
