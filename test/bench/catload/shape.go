package catload

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
)

// Shape is a kind of frame.
type Shape func(t *Traffic, from *sender)

// Request has 10 nodes and about 700 bytes, in NT1.
func Request(t *Traffic, s *sender) { t.request(&t.nt1, s, 1) }

// Text is a Request in PT1.
func Text(t *Traffic, s *sender) { t.request(&t.pt1, s, 1) }

// Tiny has one node.
func Tiny(t *Traffic, s *sender) { t.request(&t.nt1, s, 0) }

// Huge has 1,801 nodes.
func Huge(t *Traffic, s *sender) { t.request(&t.nt1, s, 200) }

var (
	succeeded, failed, threadGroup = []byte("0"), []byte("TimeoutException"), []byte("main")
	urlType, cacheType, cacheName  = []byte("URL"), []byte("Cache.redis"), []byte("session:get")
	urlMethod, get                 = []byte("URL.Method"), []byte("GET")
	sqlType, sqlMethod, database   = []byte("SQL"), []byte("SQL.Method"), []byte("SQL.Database")
	operations                     = [][]byte{[]byte("SELECT"), []byte("SELECT"), []byte("UPDATE")}
	callType, callApp, callServer  = []byte("Call"), []byte("Call.app"), []byte("Call.server")
	remoteCall, heartbeatType      = []byte("RemoteCall"), []byte("Heartbeat")
)

func (t *Traffic) header(f format, s *sender) {
	const pool = "http-nio-8080-exec-"
	s.lastID = s.appendID(s.lastID[:0])
	thread := t.text(pool, 200)
	t.fields = [10][]byte{s.domain.name, s.host, s.ip, threadGroup, thread[len(pool):], thread, s.lastID}
	t.out = f.header(t.out, t.now, &t.fields)
}

// request writes a URL that reads a cache, runs a statement and calls another domain, so many
// times. One transaction in 200 fails.
func (t *Traffic) request(f format, s *sender, times int) {
	d, root, child, event := s.domain, &t.nodes[0], &t.nodes[1], &t.nodes[2]
	begin := func(n *node, typ, name, data []byte, micros int64) {
		if *n = (node{typ, name, succeeded, data, micros}); t.below(200) == 0 {
			n.status = failed
		}
		t.out = f.begin(t.out, n)
		d.transactions++
	}
	note := func(typ, name, data []byte) {
		*event = node{typ: typ, name: name, status: succeeded, data: data}
		t.out = f.leaf(t.out, 'E', event)
		d.events++
	}
	t.header(f, s)
	url, rank := t.pick(d.urls)
	begin(root, urlType, url, t.token("channel=mobile&page=1&token="), t.micros(40_000, rank))
	for range times {
		note(urlMethod, get, nil)
		begin(child, cacheType, cacheName, t.text("session:", 1e8), t.micros(400, 0))
		t.out = f.end(t.out, child)

		statement, rank := t.pick(d.statements)
		begin(child, sqlType, statement, t.text("select id, state, amount, currency, created_at, updated_at from items where deleted = 0 and owner_id = ", 1e8), t.micros(3000, rank))
		note(sqlMethod, operations[rank%len(operations)], nil)
		note(database, d.database, nil)
		t.out = f.end(t.out, child)

		// A method belongs to one of the next four domains, and any of its machines may serve it.
		method, rank := t.pick(d.methods)
		callee := t.domains[(d.number+1+rank%4)%len(t.domains)]
		begin(child, callType, method, nil, t.micros(12_000, rank))
		note(callApp, callee.name, nil)
		note(callServer, callee.machines[t.below(t.Machines)].address, nil)
		from := len(t.scratch)
		t.scratch = s.appendID(t.scratch)
		note(remoteCall, nil, t.scratch[from:])
		t.out = f.end(t.out, child)
	}
	t.out = f.end(t.out, root)
}

// Heartbeat has 80 readings, in about 6 KB.
func Heartbeat(t *Traffic, s *sender) {
	const extensions, readings = 8, 10
	t.header(&t.nt1, s)
	xml := append(t.scratch[:0], `<?xml version="1.0" encoding="utf-8"?>`+"\n<status>\n"...)
	for e := range extensions {
		xml = fmt.Appendf(xml, "   <extension id=\"jvm.%s\">\n", nouns[e])
		for r := range readings {
			xml = append(append(append(xml, `      <extensionDetail id="jvm.`...), nouns[r]...), `.pool.used" value="`...)
			xml = append(strconv.AppendInt(xml, int64(t.below(1e6)), 10), ".0\"/>\n"...)
		}
		xml = append(xml, "   </extension>\n"...)
	}
	t.scratch = append(xml, "</status>\n"...)
	t.out = t.nt1.leaf(t.out, 'H', &node{typ: heartbeatType, name: s.ip, status: succeeded, data: t.scratch})
	s.domain.heartbeatReadings += extensions * readings
}

// Metrics is a bag of 10 sums, in NM1.
func Metrics(t *Traffic, s *sender) {
	const metrics = 10
	out := append(appendStrings(append(t.out, "NM1"...), s.domain.name, s.host, s.ip), metrics)
	for range metrics {
		name, rank := t.pick(s.domain.urls)
		out = appendStrings(binary.AppendUvarint(out, uint64(t.now.UnixMilli())), name, []byte("SUM"))
		out = append(binary.AppendUvarint(append(out, 1), math.Float64bits(float64(t.micros(5000, rank))/100)), 0)
	}
	t.out = out
	s.domain.measures += metrics
}
