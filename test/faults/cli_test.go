package faults

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"

	"github.com/stretchr/testify/require"
)

// millrace runs a command as a user would, and returns its standard output.
func millrace(ctx context.Context, args ...string) ([]byte, error) {
	binary, err := millraceBinary()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Stderr = &complaint
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("millrace %q: %w\n%s%s", args, err, output, &complaint)
	}
	return output, err
}

func (g *group) certFlags() []string {
	if g.certs == "" {
		return nil
	}
	return []string{"--peer-certs", g.certs}
}

// command runs a command against the stable address.
func (g *group) command(args ...string) ([]byte, error) {
	return millrace(g.t.Context(), slices.Concat(args, []string{"--server", g.host}, g.certFlags())...)
}

func (g *group) must(args ...string) {
	g.t.Helper()
	_, err := g.command(args...)
	require.NoError(g.t, err)
}

// ask decodes what a command prints, even if it then fails.
func ask[T any](g *group, args ...string) (answer T, _ error) {
	output, err := g.command(append(args, "-o", "json")...)
	decodeErr := json.Unmarshal(output, &answer)
	return answer, cmp.Or(err, decodeErr)
}

// A seat is a row of `millrace members`.
type seat struct{ Name, Role, State string }

// allVote returns an error unless the members, and no others, are voters that have caught up.
func (g *group) allVote() error {
	answer, err := ask[struct{ Members []seat }](g, "members")
	if err != nil {
		return err
	}
	for _, m := range g.members {
		votes := func(s seat) bool { return s.Name == m.name && s.Role != "learner" && s.State == "current" }
		if len(answer.Members) != len(g.members) || !slices.ContainsFunc(answer.Members, votes) {
			return fmt.Errorf("want %d current voters with %s among them, got %+v", len(g.members), m.name, answer.Members)
		}
	}
	return nil
}

func (g *group) remove(m *member) {
	g.t.Helper()
	g.must("members", "remove", m.name)
	g.members = g.without(m)
}

// handOver makes a member the leader.
func (g *group) handOver(m *member) {
	g.t.Helper()
	eventually(g.t, func() error {
		if _, err := g.command("members", "handover", m.name); err != nil {
			return err
		}
		// On a busy machine an election may come in between.
		if leading := g.awaitWhole(); leading != m {
			return fmt.Errorf("%s leads after a handover to %s", leading.name, m.name)
		}
		return nil
	})
}

// A digest is a row of `millrace members digest`.
type digest struct {
	Index  uint64
	Digest string
}

// awaitEqualDigests fails at once if two members differ at the same index.
func (g *group) awaitEqualDigests() {
	g.t.Helper()
	eventually(g.t, func() error {
		digests, err := ask[[]digest](g, "members", "digest")
		if len(digests) != len(g.members) || slices.ContainsFunc(digests, func(d digest) bool { return d.Index != digests[0].Index || d.Digest == "" }) {
			return errors.Join(err, fmt.Errorf("want %d digests at one index, got %+v", len(g.members), digests))
		}
		require.Len(g.t, slices.Compact(slices.Clone(digests)), 1, "the members differ: %+v", digests)
		return err
	})
}
