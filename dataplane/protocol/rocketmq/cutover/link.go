// Package cutover has a broker group join a running Apache RocketMQ cluster: it copies that
// cluster's topics and groups, and registers with its name servers as one more broker.
package cutover

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/glob"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

const (
	callTimeout = 10 * time.Second
	// consumersTimeout is well within the 3 s that clients wait for the list.
	consumersTimeout = time.Second
)

// Options configure a Link.
type Options struct {
	// NameServers are host:port.
	NameServers []string
	// Host is where RocketMQ's clients reach this group.
	Host string
	// Key and Secret sign every request, if they are set.
	Key, Secret string
	// Ordered topics are imported closed to sends.
	Ordered glob.Set
}

// Identity is what a Broker is now. Its topics have changed if Edits or Writable has.
type Identity struct {
	Name, Cluster string
	Port          uint16
	// Siblings name the groups of its Millrace cluster, from which nothing is imported.
	Siblings []string
	Writable bool
	Edits    uint64
}

// Broker is the broker group, while this member leads it.
type Broker interface {
	Identity() (Identity, error)
	// Topics returns what to register. With autoCreate, a producer's first send may make a topic.
	Topics(autoCreate bool) ([]wire.TopicConfig, error)
	Import(Holdings) error
}

// Link is a member's connections to RocketMQ. They outlast a term, because a name server drops
// a broker when the connection closes on which it last registered. Any goroutine may use it.
type Link struct {
	env      env.Env
	opts     Options
	endpoint *remoting.Endpoint[struct{}]

	// brokers are the addresses of RocketMQ's masters, as of the last import.
	brokers    atomic.Pointer[[]string]
	autoCreate atomic.Bool

	registered prometheus.Gauge
	failures   *prometheus.CounterVec

	mu     sync.Mutex
	conns  map[string]*remoting.Peer[struct{}]
	closed bool
}

// New returns a link that dials nothing until Run.
func New(e env.Env, opts Options) *Link {
	with := promauto.With(e.Metrics)
	l := &Link{
		env: e, opts: opts, conns: map[string]*remoting.Peer[struct{}]{},
		registered: with.NewGauge(prometheus.GaugeOpts{
			Name: "millrace_cutover_registered_name_servers", Help: "On the leader: RocketMQ's name servers that took the last registration.",
		}),
		failures: with.NewCounterVec(prometheus.CounterOpts{
			Name: "millrace_cutover_failures_total", Help: "Imports and registrations that failed, wholly or in part.",
		}, []string{"step"}),
	}
	l.brokers.Store(new([]string))
	// The remoting metrics are the server's, and these calls wait on other processes, so they take real time.
	l.endpoint = remoting.NewEndpoint(env.System(), remoting.Options[struct{}]{})
	return l
}

// Close ends the registration, unless another member has renewed it.
func (l *Link) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	for _, conn := range l.conns {
		conn.Close("shutdown")
	}
	return nil
}

func (l *Link) conn(address string) *remoting.Peer[struct{}] {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.openConn(address)
}

// openConn needs mu.
func (l *Link) openConn(address string) *remoting.Peer[struct{}] {
	if conn := l.conns[address]; conn != nil {
		select {
		case <-conn.Done():
			delete(l.conns, address)
		default:
		}
	}
	return l.conns[address]
}

func (l *Link) dial(ctx context.Context, address string) (*remoting.Peer[struct{}], error) {
	if conn := l.conn(address); conn != nil {
		return conn, nil
	}
	conn, err := l.endpoint.Dial(ctx, new(net.Dialer).DialContext, address)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if other := l.openConn(address); other != nil || l.closed {
		conn.Close("unneeded")
		if other == nil {
			return nil, net.ErrClosed
		}
		return other, nil
	}
	l.conns[address] = conn
	return conn, nil
}

// call returns the body of a successful reply.
func (l *Link) call(ctx context.Context, address string, request remoting.Command) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	conn, err := l.dial(ctx, address)
	if err != nil {
		return nil, err
	}
	if l.opts.Key != "" {
		wire.Sign(&request, l.opts.Key, l.opts.Secret)
	}
	reply, err := conn.Call(ctx, &request, callTimeout)
	if errors.Is(err, remoting.ErrTimeout) {
		conn.Close("timeout") // the other end may be gone without a word
	}
	if err != nil {
		return nil, err
	}
	return reply.Body, reply.Err()
}

func fetch[T wire.Body](ctx context.Context, l *Link, address string, code remoting.Code, fields ...remoting.Field) (T, error) {
	body, err := l.call(ctx, address, remoting.Command{Code: code, Fields: fields})
	if err != nil {
		var none T
		return none, err
	}
	return wire.Decode[T](body)
}

// each calls f for every address at once, and returns the results in their order.
func each[T any](addresses []string, f func(address string) T) []T {
	results := make([]T, len(addresses))
	var calls sync.WaitGroup
	for i, address := range addresses {
		calls.Go(func() { results[i] = f(address) })
	}
	calls.Wait()
	return results
}

// Consumers returns the members of a group that RocketMQ's brokers know of, in no order and maybe repeated.
func (l *Link) Consumers(group string) []string {
	ctx, cancel := context.WithTimeout(context.Background(), consumersTimeout)
	defer cancel()
	return slices.Concat(each(*l.brokers.Load(), func(address string) []string {
		list, _ := fetch[wire.ConsumerIDs](ctx, l, address, wire.GetConsumerListByGroup, remoting.String("consumerGroup", group)) // the rest must do
		return list.IDs
	})...)
}
