package faults

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/rmq"
)

const (
	fillBodyBytes    = 100 << 10
	fillBurst        = 20
	incomingSegments = "incoming/*/log/*.wal"
)

// trimmedGroup returns a group under load whose members have all deleted the start of
// their logs, so that only a full copy can bring back an empty one.
func trimmedGroup(t *testing.T) (*group, *traffic) {
	g := startGroup(t, smallDisk)
	filler := newTraffic(g, "filler")
	producer := filler.newProducer(goClient, rmq.ProducerOptions{})
	fill := func() error { return filler.send(goClient.name, producer, fillBodyBytes) }
	eventually(t, fill)
	filler.live = append(filler.live, filler.consume(goClient, "filler", rmq.FromFirst))
	filler.awaitLive()
	var firsts []string
	for _, m := range g.members {
		firsts = append(firsts, m.files(segments)[0])
	}
	for _, first := range firsts {
		eventually(t, func() error {
			var err error
			for i := 0; i < fillBurst && err == nil; i++ {
				if _, statErr := os.Stat(first); errors.Is(statErr, fs.ErrNotExist) {
					return nil
				}
				err = fill()
			}
			return errors.Join(fmt.Errorf("%s is still there", first), err)
		})
	}
	filler.awaitLive()

	tr := newTraffic(g, "orders")
	tr.produce(rmq.ProducerOptions{OwnTimeout: true}, goClient)
	return g, tr
}

func (m *member) bytesIn(pattern string) (total int64) {
	for _, path := range m.files(pattern) {
		if info, err := os.Stat(path); err == nil {
			total += info.Size()
		}
	}
	return total
}

func (g *group) bytesSentTo(m *member) (total int64) {
	for _, other := range g.without(m) {
		total += other.valveTo(m).Passed()
	}
	return total
}

func TestWipeAfterTrimming(t *testing.T) {
	t.Parallel()
	g, tr := trimmedGroup(t)
	var victim *member
	for _, r := range []role{follower, leader} {
		victim = g.pick(r, 0)
		g.wipe(victim)
		g.launch(victim)
	}
	g.expectRepaired(victim, tr)
}

func TestKillMidwayThroughCopy(t *testing.T) {
	t.Parallel()
	g, tr := trimmedGroup(t)
	victim := g.pick(follower, 0)
	logBytes := victim.bytesIn(segments)
	g.wipe(victim)

	// The copy stalls at three quarters, so the kill cannot come too late.
	for _, other := range g.without(victim) {
		other.valveTo(victim).ShutAfter(logBytes * 3 / 4)
	}
	g.launch(victim)
	eventually(t, func() error {
		if copied := victim.bytesIn(incomingSegments); copied < logBytes*2/3 {
			return fmt.Errorf("%s has copied %d bytes of a log of %d", victim.name, copied, logBytes)
		}
		return nil
	})
	victim.Kill()
	for _, other := range g.without(victim) {
		other.valveTo(victim).Open()
	}

	before := g.bytesSentTo(victim)
	g.launch(victim)
	g.awaitWhole()
	require.Less(t, g.bytesSentTo(victim)-before, logBytes*3/4, "the copy of a log of %d bytes began again", logBytes)
	g.expectRepaired(victim, tr)
}
