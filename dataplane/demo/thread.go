package demo

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/protocol/cat/cattest"
)

const success = "0"

// thread builds one tree as a CAT client would, on a clock of its own.
type thread struct {
	*shop
	tree cattest.Tree
	now  time.Time
	// nodes are the children so far of the transaction that is open.
	nodes []cattest.Node
	// failed fails every transaction that ends after it is set.
	failed bool
}

func address(service string, machine int) (ip, host string) {
	return fmt.Sprintf("192.0.2.%d", 10*slices.Index(services, service)+11+machine), fmt.Sprintf("%s-%d", service, machine)
}

func (s *shop) thread(service string, at time.Time, caller *thread) *thread {
	s.trees++
	t := &thread{shop: s, now: at, tree: cattest.Tree{Domain: service}}
	t.tree.IP, t.tree.Hostname = address(service, s.random.IntN(machines))
	// In place of an address the id has the time of opening, so that a second run repeats none.
	t.tree.ID = fmt.Sprintf("%s-%08x-%d-%d", service, s.opened.Unix(), at.Unix()/3600, s.trees)
	if caller != nil {
		t.tree.ParentID, t.tree.RootID = caller.tree.ID, cmp.Or(caller.tree.RootID, caller.tree.ID)
		caller.event("RemoteCall", service, t.tree.ID)
	}
	return t
}

// run sends a tree of one transaction.
func (t *thread) run(typ, name string, body func(*thread)) {
	t.transaction(typ, name, func() { body(t) })
	t.tree.Root = t.nodes[0]
	_, _ = t.out.Write(cattest.Frame(t.tree.NT1()))
}

func (t *thread) transaction(typ, name string, body func()) {
	n, siblings := cattest.Node{At: t.now, Type: typ, Name: name, Status: success}, t.nodes
	t.nodes = nil
	if body(); t.failed {
		n.Status = "ERROR"
	}
	n.Duration, n.Children = t.now.Sub(n.At), t.nodes
	t.nodes = append(siblings, n)
}

func (t *thread) add(n cattest.Node) {
	n.At = t.now
	t.nodes = append(t.nodes, n)
}

// work takes about so many milliseconds, and now and then far longer.
func (t *thread) work(millis float64) {
	t.now = t.now.Add(time.Duration(millis * math.Exp(0.5*t.random.NormFloat64()) * float64(time.Millisecond)))
}

func (t *thread) event(typ, name, data string) {
	t.add(cattest.Node{Event: true, Type: typ, Name: name, Status: success, Data: data})
}

func (t *thread) metric(name, kind, value string) {
	t.add(cattest.Node{Metric: true, Name: name, Status: kind, Data: value})
}

func (t *thread) throw(exception, stack string) {
	t.failed = true
	t.add(cattest.Node{Event: true, Type: "RuntimeException", Name: exception, Status: "ERROR", Data: stack})
}

func (t *thread) query(database, name, method string, millis float64) {
	t.transaction("SQL", name, func() {
		t.event("SQL.Method", method, "")
		t.event("SQL.Database", "jdbc:mysql://192.0.2.200:3306/"+database+"_db", "")
		t.work(millis)
	})
}

func (t *thread) cache(name string) { t.transaction("Cache.redis", name, func() { t.work(0.7) }) }

func (t *thread) call(service, method string, body func(*thread)) {
	t.transaction("Call", method, func() {
		t.event("Call.app", service, "")
		callee := t.thread(service, t.now.Add(time.Millisecond), t)
		t.event("Call.server", callee.tree.IP+":9000", "")
		callee.run("Service", method, func(callee *thread) {
			callee.event("Service.app", t.tree.Domain, "")
			callee.event("Service.client", t.tree.IP, "")
			callee.work(1)
			body(callee)
		})
		t.now, t.failed = callee.now.Add(time.Millisecond), callee.failed
	})
}

// publish traces a message and its consumers. The message itself is sent apart from that.
func (t *thread) publish(topic string, groups ...string) {
	t.transaction("MQ.Send", topic, func() {
		t.work(2)
		for _, group := range groups {
			t.thread(group, t.now.Add(2*time.Millisecond), t).run("MQ.Consume", topic+":"+group, func(t *thread) { t.work(12) })
		}
	})
}
