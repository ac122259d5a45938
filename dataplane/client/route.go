package client

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

const (
	routeLifetime = 30 * time.Second
	// newTopicQueues is what RocketMQ's own producers ask for.
	newTopicQueues = 4
)

// Queue is one of a topic's ordered sequences of messages.
type Queue struct {
	Topic string
	// Broker is the name of the broker group that holds the queue.
	Broker string
	ID     int32
}

func (q Queue) fields() remoting.Fields {
	return remoting.Fields{remoting.String("topic", q.Topic), remoting.Int("queueId", q.ID), remoting.String("bname", q.Broker)}
}

// compareQueues gives the order of a route's queues.
func compareQueues(a, b Queue) int {
	return cmp.Or(cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.ID, b.ID))
}

// route is immutable. Its queues are sorted, so that a key finds the same one each time.
type route struct {
	readable, writable []Queue
	addresses          map[string]string // by broker name
	// clustered is set once the topic has been seen on several broker groups.
	clustered bool
	// source is the address that gave it.
	source  string
	fetched time.Time
}

// route returns the topic's cached route, and asks for it when that is old. With
// create, a topic that does not exist gets the route on which a send creates it.
func (c *cluster) route(ctx context.Context, topic string, create bool) (*route, error) {
	c.mu.Lock()
	cached := c.routes[topic]
	c.mu.Unlock()
	if cached != nil && c.Clock.Since(cached.fetched) < routeLifetime {
		return cached, nil
	}
	return share(ctx, &c.lookUps, topic, func(ctx context.Context) (*route, error) { return c.lookUp(ctx, topic, create, cached) })
}

func (c *cluster) lookUp(ctx context.Context, topic string, create bool, cached *route) (*route, error) {
	answer, source, err := c.findRoute(ctx, topic, cached)
	if create && isResult(err, wire.TopicNotExist) {
		if model, modelErr := c.queryRoute(ctx, source, wire.AutoCreateTopic); modelErr == nil {
			answer, err = model, nil
			for i, q := range answer.Queues {
				answer.Queues[i].WriteQueues = min(q.WriteQueues, newTopicQueues)
			}
		}
	}
	var fresh route
	switch {
	case err == nil:
		fresh = newRoute(topic, answer)
		fresh.source = source
		fresh.clustered = len(answer.Queues) > 1 || cached != nil && cached.clustered
	case cached != nil && mayPass(err):
		fresh = *cached // The brokers may be well while the name server is not.
	default:
		return nil, err
	}
	fresh.fetched = c.Clock.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.routes[topic] = &fresh
	return &fresh, nil
}

// findRoute turns to the fallbacks and to the other groups of a cluster, which each answer for all of it. It stays
// with the one that answered last, so that a name server that is down costs one timeout and no more.
func (c *cluster) findRoute(ctx context.Context, topic string, last *route) (answer wire.Route, source string, err error) {
	nameServers := append([]string{c.Server}, c.Fallbacks...)
	sources := nameServers
	if last != nil {
		sources = append([]string{last.source}, nameServers...)
		if last.clustered {
			sources = slices.AppendSeq(sources, maps.Values(last.addresses))
		}
	}
	var verdict error
	for i, address := range sources {
		if slices.Contains(sources[:i], address) {
			continue
		}
		if answer, err = c.queryRoute(ctx, address, topic); err == nil {
			return answer, address, nil
		}
		// Only a name server is believed when it refuses: another address may have changed hands.
		if slices.Contains(nameServers, address) {
			if verdict = err; !mayPass(err) {
				return wire.Route{}, address, err
			}
		}
	}
	return wire.Route{}, c.Server, verdict
}

func routeQuery(topic string) *remoting.Command {
	return &remoting.Command{Code: wire.GetRouteInfoByTopic, Fields: remoting.Fields{remoting.String("topic", topic)}}
}

func (c *cluster) queryRoute(ctx context.Context, address, topic string) (wire.Route, error) {
	p, err := c.connect(ctx, address)
	if err != nil {
		return wire.Route{}, err
	}
	reply, err := c.callPeer(ctx, p, routeQuery(topic), 0)
	if err != nil {
		return wire.Route{}, err
	}
	return wire.DecodeRoute(reply.Body)
}

func newRoute(topic string, answer wire.Route) route {
	r := route{addresses: make(map[string]string)}
	for _, broker := range answer.Brokers {
		r.addresses[broker.Name] = broker.Addrs[wire.MasterID]
	}
	slices.SortFunc(answer.Queues, func(a, b wire.QueueData) int { return cmp.Compare(a.BrokerName, b.BrokerName) })
	for _, data := range answer.Queues {
		for id := range max(data.ReadQueues, data.WriteQueues) {
			q := Queue{Topic: topic, Broker: data.BrokerName, ID: id}
			if data.Perm&wire.PermRead != 0 && id < data.ReadQueues {
				r.readable = append(r.readable, q)
			}
			if data.Perm&wire.PermWrite != 0 && id < data.WriteQueues {
				r.writable = append(r.writable, q)
			}
		}
	}
	return r
}

// everywhere returns a topic whose route lists every broker group, and exists before any topic does: a group's retry topic.
func everywhere(group string) string { return wire.RetryPrefix + group }

// brokers returns the names of the groups that have readable queues, in order.
func (r *route) brokers() (names []string) {
	for _, q := range r.readable {
		names = append(names, q.Broker)
	}
	return slices.Compact(names)
}

// withBroker runs do on the connection to the broker group that holds q.
func (c *cluster) withBroker(ctx context.Context, q Queue, create bool, do func(*peer) error) (err error) {
	r, err := c.route(ctx, q.Topic, create)
	if err != nil {
		return err
	}
	defer func() {
		if mayPass(err) {
			c.expireRoute(q.Topic)
		}
	}()
	address := r.addresses[q.Broker]
	if address == "" {
		return remoting.Errorf(wire.ServiceNotAvailable, "the route of topic %q has no address for broker %q", q.Topic, q.Broker)
	}
	p, err := c.connect(ctx, address)
	if err != nil {
		return err
	}
	return do(p)
}

// callBroker is callPeer for the broker group that holds q.
func (c *cluster) callBroker(ctx context.Context, q Queue, request *remoting.Command, wait time.Duration) (reply *remoting.Command, err error) {
	err = c.withBroker(ctx, q, false, func(p *peer) (err error) {
		reply, err = c.callPeer(ctx, p, request, wait)
		return err
	})
	return reply, err
}

// expireRoute has the next use ask again, in case a broker has moved.
func (c *cluster) expireRoute(topic string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cached := c.routes[topic]; cached != nil {
		expired := *cached
		expired.fetched = time.Time{}
		c.routes[topic] = &expired
	}
}
