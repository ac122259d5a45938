package monitor_test

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/protocol/cat/cattest"
	"github.com/millrace/millrace/dataplane/web/api"
)

// This file counts trees as the manual words it, sharing no code with the analyzers.
// It assumes hourly periods, the default thresholds, and that test-* is excluded.

type arrived struct {
	cattest.Tree
	at time.Time
}

type rowKey struct{ analyzer, domain, typ, name, peer, detail, machine string }

// fact is something that one row counts.
type fact struct {
	rowKey
	at                    time.Time
	count, failures, slow uint64
	// durations has one for each timed call.
	durations []time.Duration
	sum       time.Duration
	value     float64
}

type naive struct {
	zone  *time.Location
	trees api.Trees
	facts []fact
	tree  arrived // being counted
}

func (n *naive) hourOf(at time.Time) time.Time {
	at = at.In(n.zone)
	return time.Date(at.Year(), at.Month(), at.Day(), at.Hour(), 0, 0, 0, n.zone)
}

func (n *naive) refusal(at time.Time) string {
	switch {
	case n.hourOf(at).Sub(n.tree.at) > 3*time.Minute:
		return "future"
	case n.tree.at.Sub(at) > 24*time.Hour:
		return "too_late"
	}
	return ""
}

func (n *naive) add(a arrived) {
	n.tree = a
	state := fact{rowKey: rowKey{analyzer: "state", domain: a.Domain, machine: a.IP}, at: a.at, count: 1, failures: 1, value: float64(len(a.NT1()))}
	switch reason := n.refusal(a.Root.At); {
	case strings.HasPrefix(a.Domain, "test-"):
		state.domain, state.typ, state.name, state.detail = "OTHERS", "refused", "excluded", a.Domain
		n.trees.Refused["excluded"]++
	case reason != "":
		state.typ, state.name, state.detail, state.sum = "clock", reason, "host", a.at.Sub(a.Root.At).Abs()
		n.trees.Refused[reason]++
	default:
		state.typ, state.name, state.failures, state.at = "trees", "counted", 0, a.Root.At
		state.sum = max(a.at.Sub(a.Root.At)-a.Root.Duration, 0)
		if n.trees.Counted++; a.at.Sub(n.hourOf(a.Root.At)) >= 63*time.Minute {
			state.name = "late"
			n.trees.Late++
		}
		n.walk(a.Root)
		requests := []cattest.Node{a.Root}
		if a.Root.Type == "System" {
			requests = a.Root.Children
		}
		for _, request := range requests {
			n.matrix(request)
		}
	}
	n.facts = append(n.facts, state)
}

// callsOf returns a fact with what a node stands for.
func (n *naive) callsOf(node cattest.Node) fact {
	f := fact{rowKey: rowKey{domain: n.tree.Domain, machine: n.tree.IP}, at: node.At, count: 1, sum: node.Duration, durations: []time.Duration{node.Duration}}
	if !n.hourOf(node.At).Equal(n.hourOf(n.tree.Root.At)) && n.refusal(node.At) != "" {
		f.at = n.tree.Root.At
	}
	if node.Status != "0" {
		f.failures = 1
	}
	if isBatch(node) {
		var sum, quick, slow, quickCalls, slowCalls int
		_, _ = fmt.Sscanf(node.Data, "@%d;%d;%d;%d,%d|%d,%d", &f.count, &f.failures, &sum, &quick, &quickCalls, &slow, &slowCalls)
		ms := func(n int) time.Duration { return time.Duration(n) * time.Millisecond }
		f.sum = ms(sum)
		f.durations = append(slices.Repeat([]time.Duration{ms(quick)}, quickCalls), slices.Repeat([]time.Duration{ms(slow)}, slowCalls)...)
	}
	if node.Event || node.Heartbeat || node.Metric {
		f.sum, f.durations = 0, nil
	}
	return f
}

func isBatch(node cattest.Node) bool { return strings.HasPrefix(node.Data, "@") }

// count records a fact under an analyzer, and a type, name, peer and detail.
func (n *naive) count(f fact, analyzer string, key ...string) {
	key = append(key, "", "")
	f.analyzer, f.typ, f.name, f.peer, f.detail = analyzer, key[0], key[1], key[2], key[3]
	if !strings.HasPrefix(f.domain, "test-") {
		n.facts = append(n.facts, f)
	}
}

func noteOf(node cattest.Node, types ...string) string {
	for _, child := range node.Children {
		if child.Event && slices.Contains(types, child.Type) {
			return child.Name
		}
	}
	return ""
}

func withoutPort(address string) string { return strings.Split(address, ":")[0] }

var (
	numberSegment = regexp.MustCompile(`/[0-9]+`)
	mysqlURL      = regexp.MustCompile(`^(?:jdbc:mysql://(.*):3306/(\w+))?`)
	reading       = regexp.MustCompile(`Detail id="(\w+)" value="(.*?)"`)
)

func nameOf(node cattest.Node) string {
	if node.Type == "URL" {
		return numberSegment.ReplaceAllString(node.Name, "/{num}")
	}
	return node.Name
}

// kindOf returns url, sql, call, service or cache for a transaction that is one.
func kindOf(node cattest.Node) string {
	kind, _, _ := strings.Cut(strings.ToLower(strings.TrimPrefix(node.Type, "Pigeon")), ".")
	if node.Event || slowSteps[kind] == nil {
		return ""
	}
	return kind
}

var slowSteps = map[string][]int64{
	"url": {5000, 3000, 2000, 1000}, "sql": {5000, 3000, 1000, 500, 100}, "call": {5000, 3000, 1000, 500, 100},
	"service": {5000, 3000, 1000, 500, 100, 50}, "cache": {500, 100, 50, 10},
}

func (n *naive) walk(node cattest.Node) {
	switch f := n.callsOf(node); {
	case node.Metric:
		parts := strings.SplitN(node.Data+",", ",", 4)
		f.count, _ = strconv.ParseUint(parts[0], 10, 64)
		f.value, _ = strconv.ParseFloat(parts[1], 64)
		f.failures = 0
		n.count(f, "business", "", node.Name, "", parts[2])
	case node.Heartbeat:
		f.failures = 0
		n.count(f, "problem", "heartbeat", node.Name)
		for _, match := range reading.FindAllStringSubmatch(node.Data, -1) {
			f.value, _ = strconv.ParseFloat(match[2], 64)
			n.count(f, "heartbeat", "jvm", match[1])
		}
	case node.Event:
		n.event(node, f)
	default:
		n.transaction(node, f)
	}
	for _, child := range node.Children {
		n.walk(child)
	}
}

func (n *naive) failures(f fact, kind, name string) {
	if f.count, f.sum, f.durations = f.failures, 0, nil; f.count > 0 {
		n.count(f, "problem", kind, name)
	}
}

func (n *naive) event(node cattest.Node, f fact) {
	n.count(f, "event", node.Type, node.Name)
	switch {
	case node.Type == "Error" || node.Type == "Exception":
		n.count(f, "top", node.Type, node.Name)
		n.count(f, "dependency", "Index", "Exception")
		n.failures(f, "error", node.Name)
	case isBatch(node) && node.Type == "SQL.Database":
		n.count(f, "dependency", "Database", mysqlURL.FindStringSubmatch(node.Name)[2])
	case isBatch(node) && strings.HasSuffix(node.Type, "Call.app"):
		n.callEdge(f, node.Name, "")
	}
}

func (n *naive) callEdge(f fact, app, server string) {
	n.count(f, "dependency", "Call", app)
	f.domain, f.machine = app, withoutPort(server)
	n.count(f, "dependency", "Service", n.tree.Domain)
}

func (n *naive) transaction(node cattest.Node, f fact) {
	name, kind := nameOf(node), kindOf(node)
	n.count(f, "transaction", node.Type, name)
	n.failures(f, node.Type, name)
	for _, d := range f.durations {
		if i := slices.IndexFunc(slowSteps[kind], func(step int64) bool { return d.Milliseconds() >= step }); i >= 0 {
			n.count(fact{rowKey: f.rowKey, at: f.at, count: 1, slow: 1, sum: d}, "problem", "long-"+kind, name, "", fmt.Sprint(slowSteps[kind][i]))
		}
	}
	if kind != "" {
		n.count(f, "dependency", "Index", node.Type)
	}
	storage := func(threshold time.Duration, key ...string) {
		stored := f
		stored.slow = uint64(len(slices.DeleteFunc(slices.Clone(f.durations), func(d time.Duration) bool { return d < threshold })))
		n.count(stored, "storage", key...)
	}
	switch {
	case kind == "sql":
		url, operation := mysqlURL.FindStringSubmatch(noteOf(node, "SQL.Database")), strings.ToLower(noteOf(node, "SQL.Method"))
		if !isBatch(node) {
			operation = cmp.Or(operation, "select")
		}
		if storage(time.Second, "SQL", operation, url[2], url[1]); url[2] != "" {
			n.count(f, "dependency", "Database", url[2])
		}
	case kind == "cache":
		n.count(f, "dependency", "Cache", node.Type)
		storage(50*time.Millisecond, "Cache", strings.TrimPrefix(name, "user:"), "redis", withoutPort(noteOf(node, "Cache.redis.server")))
	case kind == "service":
		n.count(f, "cross", "Service", name, noteOf(node, "Service.app"), withoutPort(noteOf(node, "Service.client")))
	case kind == "call":
		app, server := noteOf(node, "Call.app", "PigeonCall.app"), noteOf(node, "PigeonCall.server")
		n.count(f, "cross", "Call", name, app, server)
		if storage(100*time.Millisecond, "RPC", "call", app, withoutPort(server)); app != "" {
			n.callEdge(f, app, server)
			f.domain, f.machine = app, withoutPort(server)
			n.count(f, "cross", "Caller", name, n.tree.Domain, n.tree.IP)
		}
	case node.Type == "MQ.Send":
		n.count(f, "dependency", "Send", name, cmp.Or(noteOf(node, "MQ.Send.producer"), n.tree.Domain))
	case node.Type == "MQ.Consume":
		n.count(f, "dependency", append([]string{"Consume"}, strings.Split(name, ":")...)...)
	}
}

func (n *naive) matrix(request cattest.Node) {
	if kind := kindOf(request); kind != "url" && kind != "service" {
		return
	}
	f := n.callsOf(request)
	f.value = float64(f.count)
	if n.count(f, "matrix", "Request", nameOf(request), request.Type); isBatch(request) {
		return
	}
	for _, typ := range []string{"Call", "SQL", "Cache"} {
		f.value, f.sum = 0, 0
		for queue := slices.Clone(request.Children); len(queue) > 0; queue = append(queue[1:], queue[0].Children...) {
			if kindOf(queue[0]) == strings.ToLower(typ) {
				f.value, f.sum = f.value+float64(n.callsOf(queue[0]).count), f.sum+n.callsOf(queue[0]).sum
			}
		}
		n.count(f, "matrix", typ, nameOf(request), request.Type)
	}
}
