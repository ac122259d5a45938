package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/replica/peer/pki"
)

const (
	askTimeout   = 3 * time.Second
	pollInterval = 100 * time.Millisecond
)

// peerPort is the flags that lead to a server's peer port.
type peerPort struct {
	*server
	certs string
}

// peerFlags adds them to cmd and its subcommands.
func peerFlags(cmd *cobra.Command) *peerPort {
	p := &peerPort{server: serverFlag(cmd, "peer", config.Default().Ports.Peer)}
	cmd.PersistentFlags().StringVar(&p.certs, "peer-certs", "", certsUsage)
	return p
}

// run makes a command's RunE from what it does with a client.
func (p *peerPort) run(do func(cmd *cobra.Command, client *peer.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		var opts peer.Options
		if files := config.PeerTLSIn(p.certs); p.certs != "" {
			if opts.TLS, err = pki.Load(logr.Discard(), files.CA, files.Cert, files.Key); err != nil {
				return err
			}
		}
		client := peer.NewClient(opts)
		defer client.Close()
		if err = do(cmd, client, args); errors.Is(err, peer.ErrNeedsTLS) {
			return fmt.Errorf("%w: name the group's with --peer-certs DIR", peer.ErrNeedsTLS)
		}
		if errors.Is(err, syscall.ECONNREFUSED) {
			return fmt.Errorf("%w; beyond loopback, a server opens its peer port only if it has --peer-certs", p.explain(err))
		}
		return p.explain(err)
	}
}

// group is a broker group, reached through one of its members.
type group struct {
	client *peer.Client
	// entry is the address that the user gave, and view the answer from there.
	entry string
	view  peer.Info
}

func reachGroup(ctx context.Context, client *peer.Client, at *server) (_ *group, err error) {
	g := &group{client: client, entry: at.String()}
	switch g.view, err = g.ask(ctx, g.entry); {
	case err != nil:
		return nil, at.wrongPort(err)
	case g.view.Group == "":
		return nil, fmt.Errorf("%s is in no group yet: %s", g.view.Self.Name, g.view.Waiting)
	}
	return g, nil
}

func (g *group) ask(ctx context.Context, address string) (peer.Info, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return g.client.Peer(address).Info(ctx)
}

// leader returns the leader's own view, with the address at which it answered in Self.
func (g *group) leader(ctx context.Context) (peer.Info, error) {
	addresses := []string{g.entry}
	if g.view.Leader.ID != 0 {
		addresses = append(addresses, g.view.Leader.Address)
	}
	for _, m := range g.view.Members {
		if !slices.Contains(addresses, m.Address) {
			addresses = append(addresses, m.Address)
		}
	}
	for _, address := range addresses {
		if view, err := g.ask(ctx, address); err == nil && view.Serving && view.Group == g.view.Group {
			view.Self.Address = address
			return view, nil
		}
	}
	return peer.Info{}, errors.New("no member that can be reached is leading")
}

// change repeats step at whichever member leads, until it is done, and tells the user what holds it up.
func (g *group) change(cmd *cobra.Command, timeout time.Duration, step func(context.Context, peer.Peer, peer.Info) (done bool, err error)) error {
	ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
	defer cancel()
	obstacle, told := errors.New("the change is still under way"), time.Now()
	for ctx.Err() == nil {
		done := false
		view, err := g.leader(ctx)
		if err == nil {
			done, err = step(ctx, g.client.Peer(view.Self.Address), view)
		}
		if done {
			return err
		}
		if err != nil && ctx.Err() == nil {
			if obstacle = err; time.Since(told) > askTimeout {
				told = time.Now()
				warn(cmd, "waiting: %v", err)
			}
		}
		time.Sleep(pollInterval)
	}
	return fmt.Errorf("gave up waiting: %s", obstacle.Error())
}
