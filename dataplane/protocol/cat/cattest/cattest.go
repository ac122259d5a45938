// Package cattest makes the frames that a CAT client would send, for tests,
// benchmarks and the demo.
package cattest

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/millrace/millrace/dataplane/monitor/field"
)

// Node is a transaction, unless it is said to be something else.
type Node struct {
	Heartbeat, Metric        bool
	Event                    bool
	At                       time.Time
	Type, Name, Status, Data string
	Duration                 time.Duration
	Children                 []Node
}

// Tree is a root and its sender.
type Tree struct {
	Domain, IP string
	// Hostname defaults to "host".
	Hostname string
	// ID defaults to the first of the root's hour.
	ID, ParentID, RootID string
	Root                 Node
}

// NT1 returns the tree as the payload of a frame.
func (t Tree) NT1() []byte {
	id := t.ID
	if id == "" {
		id = fmt.Sprintf("%s-7f000001-%d-1", t.Domain, t.Root.At.Unix()/3600)
	}
	return t.Root.appendTo(appendStrings([]byte("NT1"), t.Domain, cmp.Or(t.Hostname, "host"), t.IP, "main", "1", "main", id, t.ParentID, t.RootID, ""))
}

func (n Node) appendTo(b []byte) []byte {
	leaf := func(tag byte) []byte {
		return appendStrings(binary.AppendUvarint(append(b, tag), uint64(n.At.UnixMilli())), n.Type, n.Name, n.Status, n.Data)
	}
	switch {
	case n.Event:
		return leaf('E')
	case n.Heartbeat:
		return leaf('H')
	case n.Metric:
		return leaf('M')
	}
	b = appendStrings(binary.AppendUvarint(append(b, 't'), uint64(n.At.UnixMilli())), n.Type, n.Name)
	for _, child := range n.Children {
		b = child.appendTo(b)
	}
	return binary.AppendUvarint(appendStrings(append(b, 'T'), n.Status, n.Data), uint64(n.Duration.Microseconds()))
}

func appendStrings(b []byte, texts ...string) []byte {
	for _, text := range texts {
		b = field.AppendBytes(b, text)
	}
	return b
}

// PT1Call returns a text tree of one transaction, from a shop whose clock is zone
// ahead of UTC. Its id was made at idAt: by a caller, if it has a parent.
func PT1Call(start time.Time, zone, duration time.Duration, idAt time.Time, parent string) []byte {
	return fmt.Appendf(nil, "PT1\tshop\th\tip\tg\t1\tn\tmy-shop-c0000201.77-%d-1\t%s\t\t\nA%s\tURL\t/\t0\t%dus\t\t\n",
		idAt.Unix()/3600, parent, start.UTC().Add(zone).Format("2006-01-02 15:04:05.000"), duration.Microseconds())
}

// Frame returns a payload led by its length, as it travels over TCP.
func Frame(payload []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))), payload...)
}

// Request returns the nth of a series of typical trees: ten nodes and about 700
// bytes, from 8 machines and under 200 URLs.
func Request(n int, at time.Time) Tree {
	root := Node{
		At: at, Type: "URL", Name: fmt.Sprintf("/shop/page-%d", n%200), Status: "0",
		Data: fmt.Sprintf("user=%d&session=%016x", n*7919%100_000, uint64(n)*0x9e3779b97f4a7c15), Duration: time.Duration(5000+n*613%90_000) * time.Microsecond,
	}
	for i := range 3 {
		root.Children = append(root.Children, Node{
			At: at, Type: "SQL", Name: fmt.Sprintf("orders.find-%d", (n+i)%40), Status: "0",
			Data: fmt.Sprintf("select * from orders where id = %d", n*31+i), Duration: time.Duration(300+(n+i)*37%8000) * time.Microsecond,
			Children: []Node{
				{Event: true, At: at, Type: "SQL.Method", Name: "select", Status: "0"},
				{Event: true, At: at, Type: "SQL.Database", Name: "jdbc:mysql://192.0.2.50:3306/shop", Status: "0"},
			},
		})
	}
	return Tree{Domain: "shop", IP: fmt.Sprintf("192.0.2.%d", n/200%8), Root: root}
}
