package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/dataplane/replica/peer"
)

// digestRounds lets the members of a quiet group reach one index. Those of a busy one never do.
const digestRounds = 4

// digest is one element of the JSON of `members digest`.
type digest struct {
	Name   string `json:"name"`
	Index  uint64 `json:"index"`
	Digest string `json:"digest"`
	Error  string `json:"error,omitempty"`
}

func newDigest(port *peerPort) *cobra.Command {
	cmd := &cobra.Command{Use: "digest", Short: "Compare the members' data", Args: arguments(0, 0)}
	output, timeout := formatFlag(cmd), timeoutFlag(cmd, time.Hour)
	cmd.RunE = port.run(func(cmd *cobra.Command, client *peer.Client, _ []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		g, err := reachGroup(ctx, client, port.server)
		if err != nil {
			return err
		}
		if view, err := g.leader(ctx); err == nil {
			g.view = view
		}
		digests := g.digests(ctx)
		for round := 1; round < digestRounds && !atOneIndex(digests); round++ {
			time.Sleep(2 * pollInterval)
			digests = g.digests(ctx)
		}
		if !atOneIndex(digests) {
			warn(cmd, "the members are at different indexes, and only digests at one index can be compared")
		}
		return errors.Join(show(cmd.OutOrStdout(), *output, digests, digestTable), compareDigests(digests))
	})
	return cmd
}

func (g *group) digests(ctx context.Context) []digest {
	digests := make([]digest, len(g.view.Members))
	var asking sync.WaitGroup
	for i, m := range g.view.Members {
		asking.Go(func() {
			sum, err := g.digestOf(ctx, m)
			if digests[i] = (digest{Name: m.Name, Index: sum.Index, Digest: sum.Sum}); err != nil {
				digests[i].Error = err.Error()
			}
		})
	}
	asking.Wait()
	slices.SortStableFunc(digests, func(a, b digest) int { return cmp.Compare(a.Name, b.Name) })
	return digests
}

// digestOf first checks who answers, which also spares the long wait for one that is frozen.
func (g *group) digestOf(ctx context.Context, m peer.Member) (peer.Digest, error) {
	switch view, err := g.ask(ctx, m.Address); {
	case err != nil:
		return peer.Digest{}, err
	case view.Self.ID != m.ID:
		return peer.Digest{}, fmt.Errorf("the server at %s has another volume", m.Address)
	}
	return g.client.Peer(m.Address).Digest(ctx)
}

func atOneIndex(digests []digest) bool {
	indexes := map[uint64]bool{}
	for _, d := range digests {
		if d.Error == "" {
			indexes[d.Index] = true
		}
	}
	return len(indexes) <= 1
}

func compareDigests(digests []digest) error {
	var silent error
	byIndex := map[uint64]digest{}
	for _, d := range digests {
		switch other, ok := byIndex[d.Index]; {
		case d.Error != "":
			silent = fmt.Errorf("%s gave no digest: %s", d.Name, d.Error)
		case ok && other.Digest != d.Digest:
			return fmt.Errorf("%s and %s hold different data at index %d", other.Name, d.Name, d.Index)
		default:
			byIndex[d.Index] = d
		}
	}
	return silent
}

func digestTable(digests []digest) [][]string {
	table := [][]string{{"NAME", "INDEX", "DIGEST"}}
	for _, d := range digests {
		if d.Error != "" {
			table = append(table, []string{d.Name, "-", "-"})
		} else {
			table = append(table, []string{d.Name, strconv.FormatUint(d.Index, 10), d.Digest})
		}
	}
	return table
}
