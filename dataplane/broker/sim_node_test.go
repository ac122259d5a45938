package broker

import (
	"context"
	"encoding/binary"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/replica"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/wal"
)

// simNode is a machine, on which a server may be running.
type simNode struct {
	*world
	name string
	disk *simDisk
	// wanted is whether the owner wants it in the group.
	wanted bool
	// damaged is set once its disk has been given damage.
	damaged bool
	// idle stops its chores and its reader, so that its files change only with the log.
	idle bool

	host                        *Host
	startAt, wakeAt             time.Time
	nextTick, nextKeep, scrubAt time.Time
	// manifest is the export that it was last given.
	manifest peer.Manifest
	roll     *rollCall
}

func (n *simNode) awake() bool {
	return n.host != nil && !n.disk.cut() && !n.clock.Now().Before(n.wakeAt)
}

func (n *simNode) broker() *Broker { return n.host.current.Load() }

func (*simNode) Lead(*Broker)       {}
func (*simNode) Follow(peer.Member) {}

func (n *simNode) start() {
	group := replica.Config{
		Name: n.name, Address: n.name, Peers: map[string]string{}, Network: simPort{n},
		// Small, so that segments roll and followers fall out of the window within seconds.
		Log: wal.Options{SegmentBytes: simSegmentBytes, CacheBytes: 8 << 10}, WindowBytes: 16 << 10,
	}
	binary.LittleEndian.PutUint64(group.Seed[:], n.random.Uint64())
	for _, other := range n.nodes {
		if other.wanted {
			group.Peers[other.name] = other.name
		}
	}
	e := env.Env{Clock: n.clock, FS: n.disk.mount(), Log: n.logger()}
	host, err := Start(e, "broker", Options{Retention: time.Hour, ConsumerTimeout: simSilence, MaxDiskBytes: minDiskBytes, Group: group, Observer: n, stepped: true})
	if n.must(n, err); err == nil {
		n.host = host
		host.room.allowance.Store(1 << 40)
		n.nextTick = n.clock.Now().Add(time.Duration(n.random.Int64N(int64(replica.TickInterval))))
	}
}

// logger counts the server's log lines as events. Pebble's come from goroutines of its own.
func (n *simNode) logger() logr.Logger {
	return funcr.NewJSON(func(line string) {
		_, message, _ := strings.Cut(line, `"msg":"`)
		message, detail, _ := strings.Cut(message, `"`)
		if message != "A file is damaged" && message != "Pebble reported an error" && !n.disk.cut() {
			n.note(message, n.name+detail)
		}
	}, funcr.Options{})
}

// stop ends the process. After a power cut, it winds down on a disk that nobody will see again.
func (n *simNode) stop() {
	if n.host != nil {
		err := n.host.seat.Close()
		n.host = nil
		if !replica.IsDamage(err) {
			n.must(n, err)
		}
	}
	n.disk.restorePower()
}

func (n *simNode) step() {
	now := n.clock.Now()
	if n.disk.cut() {
		n.stop()
		n.network.disconnect(n)
	}
	if n.host == nil && n.wanted && !now.Before(n.startAt) {
		n.start()
	}
	if !n.awake() {
		return
	}
	seat := n.host.seat
	n.network.deliver(n)
	tick := !now.Before(n.nextTick)
	if tick {
		n.nextTick = now.Add(replica.TickInterval)
	}
	n.must(n, seat.Turn(tick))
	if b := n.broker(); b != nil {
		b.actors.run(false)
	}
	// How many steps a copy takes depends on Pebble's compactions, so those that follow
	// each other closely count as one.
	for i := 0; !now.Before(n.nextKeep) && n.awake(); i++ {
		pause, err := seat.Keep(context.Background())
		if n.must(n, err); pause >= simStep {
			n.nextKeep = now.Add(pause)
		} else if i > 10_000 {
			n.failf("%s spins:\n%s", n.name, n.describe())
		}
	}
	if !now.Before(n.scrubAt) && n.awake() && n.damaged {
		n.scrubAt = now.Add(seat.Scrub())
	}
	if n.awake() && n.broker() != nil && !n.idle {
		n.chores(n.broker())
		n.ledger.read(n)
	}
}

// chores does what the broker's goroutines would, at random moments and without waiting.
func (n *simNode) chores(b *Broker) {
	var err error
	switch n.random.IntN(150) {
	case 0:
		err = b.checkpoint()
	case 1:
		err = n.expire(b)
	case 2, 3, 4, 5, 6, 7, 8, 9, 10, 11:
		if !b.leading() {
			return
		}
		var firing store.Firing
		due, dueErr := b.store.DueTimers(b.nowMillis(), entryBytes, &firing)
		if due {
			_ = b.note(&firing) // it is due again if this is lost
		}
		err = dueErr
	case 12, 13, 14, 15, 16, 17, 18, 19:
		if n.roll == nil || n.roll.Broker != b {
			n.roll = &rollCall{Broker: b}
		}
		n.crew.callRoll(n.roll)
	}
	n.suspect(err)
}

func (n *simNode) expire(b *Broker) error {
	plan, err := b.store.PlanExpiry(store.Horizon{ConsumedBefore: b.log.End()})
	if err != nil {
		return err
	}
	if plan.Expire != nil {
		_ = b.note(plan.Expire) // only a leader's counts
	}
	err = b.store.PlanShelving(plan, b.nowMillis()-200, entryBytes, func(records []store.Record, _ int) error {
		for _, record := range records {
			if b.note(record) == nil {
				n.events["lease shelved"]++
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	freed, err := b.store.Reclaim(plan.Frontier)
	if freed > 0 {
		n.events["segment trimmed"]++
	}
	return err
}

// suspect accepts damage only on the disk that was given some.
func (n *simNode) suspect(err error) {
	if !replica.IsDamage(n.host.seat.Suspect(err)) || !n.damaged {
		n.must(n, err)
	}
}
