package cutover

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

const (
	// lookInterval is how soon a name server hears of a change, or is tried again.
	lookInterval = 500 * time.Millisecond
	// renewInterval is a third of RocketMQ's own, and a twelfth of the time after which a name server gives up.
	renewInterval  = 10 * time.Second
	importInterval = 30 * time.Second
)

// Run keeps b registered, and imports what is new, until ctx ends. Each name server has a
// goroutine of its own, so that one that is down holds up no other.
func (l *Link) Run(ctx context.Context, b Broker) {
	var running sync.WaitGroup
	for _, address := range l.opts.NameServers {
		running.Go(func() {
			r := registration{Link: l, broker: b, nameServer: address}
			l.repeat(ctx, "register", address, lookInterval, r.renew)
			r.setListed(false)
		})
	}
	l.repeat(ctx, "import", "", importInterval, func(ctx context.Context) error { return l.importAll(ctx, b) })
	running.Wait()
}

// repeat logs each failure once for as long as it lasts.
func (l *Link) repeat(ctx context.Context, step, nameServer string, interval time.Duration, do func(context.Context) error) {
	log := l.env.Log.WithValues("step", step)
	if nameServer != "" {
		log = log.WithValues("nameServer", nameServer)
	}
	for problem := "none yet"; ; {
		err, pause := do(ctx), interval
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			l.failures.WithLabelValues(step).Inc()
			if pause = min(interval, 10*lookInterval); err.Error() != problem {
				log.Error(err, "A step of the cutover has failed; trying again")
			}
			problem = err.Error()
		case problem != "":
			log.Info("A step of the cutover has succeeded")
			problem = ""
		}
		select {
		case <-ctx.Done():
			return
		case <-l.env.Clock.After(pause):
		}
	}
}

// registration is what one name server has been told.
type registration struct {
	*Link
	broker     Broker
	nameServer string

	listed bool
	told   state
	toldAt time.Time
}

// state changes whenever the topics to register do.
type state struct {
	edits                uint64
	writable, autoCreate bool
}

func (r *registration) setListed(listed bool) {
	if listed && !r.listed {
		r.registered.Inc()
	} else if r.listed && !listed {
		r.registered.Dec()
	}
	r.listed = listed
}

func (r *registration) renew(ctx context.Context) error {
	id, err := r.broker.Identity()
	if err != nil {
		return err
	}
	now := state{edits: id.Edits, writable: id.Writable, autoCreate: r.autoCreate.Load()}
	if r.listed && r.told == now && r.conn(r.nameServer) != nil && r.env.Clock.Since(r.toldAt) < renewInterval {
		return nil
	}
	r.told, r.toldAt = now, r.env.Clock.Now()
	err = r.register(ctx, id)
	r.setListed(err == nil)
	return err
}

func (r *registration) register(ctx context.Context, id Identity) error {
	address := net.JoinHostPort(r.opts.Host, strconv.Itoa(int(id.Port)))
	info, err := fetch[wire.ClusterInfo](ctx, r.Link, r.nameServer, wire.GetBrokerClusterInfo)
	if err != nil {
		return err
	}
	// The name server would hand that broker's queues to this one, and its messages would be stranded.
	for _, other := range info.Brokers[id.Name].Addrs {
		if other != address {
			return fmt.Errorf("another broker is registered as %s, at %s: give this group a name of its own with broker.name", id.Name, other)
		}
	}
	topics, err := r.broker.Topics(r.told.autoCreate)
	if err != nil {
		return err
	}
	// A name server reads the topics only if the version differs from the last one.
	table := wire.TopicConfigs{Topics: map[string]wire.TopicConfig{}, Version: wire.DataVersion{Counter: id.Edits, Timestamp: r.toldAt.UnixMilli()}}
	for _, t := range topics {
		table.Topics[t.Name] = t
	}
	_, err = r.call(ctx, r.nameServer, remoting.Command{Code: wire.RegisterBroker, Body: wire.Encode(wire.Registration{Topics: table}), Fields: remoting.Fields{
		remoting.String("clusterName", id.Cluster), remoting.String("brokerName", id.Name), remoting.Int("brokerId", wire.MasterID),
		remoting.String("brokerAddr", address), remoting.String("haServerAddr", address), remoting.String("compressed", "false"),
	}})
	return err
}
