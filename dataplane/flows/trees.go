package flows

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/monitor/tree"
	"github.com/millrace/millrace/dataplane/protocol/cat"
)

const (
	// nodesPerTree keeps to what CAT's own clients send.
	nodesPerTree = 2000
	// failuresWait is how long failures wait for acks to be booked with.
	failuresWait = time.Minute
)

// composer writes flows as the batches of a sampling CAT client:
//
//	transaction  MQ.Send     TOPIC        sends, refusals, time to commit; the event MQ.Send.producer names the producer
//	transaction  MQ.Consume  TOPIC:GROUP  acks, failures, time from send to ack
//	event        MQ.Deliver  TOPIC:GROUP  deliveries
//	event        MQ.Fail     TOPIC:GROUP  failures
type composer struct {
	tree   tree.Tree
	now    time.Time
	frames [][]byte
	// A batch cannot have more failures than calls, and a failure comes before its ack.
	waiting map[broker.Edge]failures
}

type failures struct {
	count int64
	at    time.Time
}

// compose returns no frame if nothing has happened.
func (c *composer) compose(flows broker.Flows, domain, server string, now time.Time) (frames [][]byte) {
	c.tree.Header, c.now = tree.Header{Domain: []byte(domain), Hostname: []byte(server), IP: []byte(server)}, now
	maps.DeleteFunc(c.waiting, func(_ broker.Edge, f failures) bool { return f.count == 0 || now.Sub(f.at) > failuresWait })
	for edge, s := range flows.Sending {
		send := c.add(tree.Transaction, "MQ.Send", edge.Topic, timed(s.Sent, s.Refused, s.Timing))
		if edge.Client != "" {
			c.addUnder(send, tree.Event, "MQ.Send.producer", edge.Client, counted(s.Sent, s.Refused))
		}
	}
	for edge, consuming := range flows.Consuming {
		c.addConsuming(edge, consuming)
	}
	c.finishTree()
	frames, c.frames = c.frames, nil
	return frames
}

func (c *composer) addConsuming(edge broker.Edge, s *broker.Consuming) {
	name, failed := edge.Topic+":"+edge.Client, c.waiting[edge]
	if s.Delivered > 0 {
		c.add(tree.Event, "MQ.Deliver", name, counted(s.Delivered, 0))
	}
	if s.Returned > 0 {
		c.add(tree.Event, "MQ.Fail", name, counted(s.Returned, s.Returned))
		failed = failures{count: failed.count + s.Returned, at: c.now}
	}
	if s.Acked > 0 {
		booked := min(failed.count, s.Acked)
		c.add(tree.Transaction, "MQ.Consume", name, timed(s.Acked, booked, s.Timing))
		failed.count -= booked
	}
	c.waiting[edge] = failed
}

func counted(count, failures int64) []byte { return fmt.Appendf(nil, "@%d;%d", count, failures) }

func timed(count, failures int64, t broker.Timing) []byte {
	data, separator := fmt.Appendf(counted(count, failures), ";%.0f;", math.Round(t.TotalMillis)), ""
	for _, millis := range slices.Sorted(maps.Keys(t.ByMillis)) {
		data, separator = fmt.Appendf(data, "%s%d,%d", separator, millis, t.ByMillis[millis]), "|"
	}
	return data
}

// add puts a node under the root, in a new tree if need be, and returns its index.
func (c *composer) add(kind tree.Kind, typ, name string, data []byte) int32 {
	if len(c.tree.Nodes) >= nodesPerTree-1 {
		c.finishTree()
	}
	if len(c.tree.Nodes) == 0 {
		c.addUnder(tree.NoParent, tree.Transaction, "System", "MessageFlows", nil)
	}
	return c.addUnder(0, kind, typ, name, data)
}

func (c *composer) addUnder(parent int32, kind tree.Kind, typ, name string, data []byte) int32 {
	c.tree.Nodes = append(c.tree.Nodes, tree.Node{
		Kind: kind, Parent: parent, UnixMilli: c.now.UnixMilli(), Type: []byte(typ), Name: []byte(name), Status: []byte("0"), Data: data,
	})
	return int32(len(c.tree.Nodes) - 1)
}

func (c *composer) finishTree() {
	if len(c.tree.Nodes) > 0 {
		c.frames, c.tree.Nodes = append(c.frames, cat.AppendNT1(nil, &c.tree)), c.tree.Nodes[:0]
	}
}
