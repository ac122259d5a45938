package analyzer

import "bytes"

// Dependency gives the nodes and edges of a graph. Rows of type "Index" describe the
// domain itself, by type of transaction, and its exceptions. The other types are edges:
//
//	Database, Cache, Call  from the domain to the name
//	Service                from the name to the domain
//	Send                   from the peer, a producer, to the name, a topic
//	Consume                from the name, a topic, to the peer, a group
var Dependency = &Analyzer{
	Name:    "dependency",
	Wants:   URL | SQL | Call | Service | Cache | Send | Consume | Events,
	Keeps:   Durations,
	Global:  true,
	Analyze: findDependencies,
}

var (
	indexType, exceptionIndex = []byte("Index"), []byte("Exception")
	databaseType, cacheType   = []byte("Database"), []byte("Cache")
	sendType, consumeType     = []byte("Send"), []byte("Consume")
)

func findDependencies(in *Input) {
	in.Each(Transactions|Events, func(i int, n *Node) {
		if n.Class&(URL|SQL|Call|Service|Cache) != 0 {
			in.Count(in.Entry(n, indexType, n.Type))
		}
		switch {
		case n.Class&Errors != 0:
			in.Count(in.Entry(n, indexType, exceptionIndex))
		case n.Class&SQL != 0:
			databaseEdge(in, n, in.Note(i, "SQL.Database"))
		case n.Class&Call != 0:
			callEdge(in, n, in.Note(i, "Call.app"), in.Note(i, "Call.server"))
		case n.Class&Cache != 0:
			in.Count(in.Entry(n, cacheType, n.Type))
		case n.Class&Send != 0:
			e := in.Entry(n, sendType, n.Name)
			if e.Peer = in.Note(i, "MQ.Send.producer"); len(e.Peer) == 0 {
				e.Peer = in.Tree.Domain
			}
			in.Count(e)
		case n.Class&Consume != 0:
			e := in.Entry(n, consumeType, n.Name)
			e.Peer = in.Tree.Domain
			if colon := bytes.LastIndexByte(n.Name, ':'); colon >= 0 {
				e.Name, e.Peer = n.Name[:colon], n.Name[colon+1:]
			}
			in.Count(e)
		case n.Class&Events == 0 || !n.Calls.Batch:
		// Sampling parts these events from their transactions, but they still count the calls.
		case string(n.Type) == "SQL.Database":
			databaseEdge(in, n, n.Name)
		case string(n.Type) == "Call.app" || string(n.Type) == "PigeonCall.app":
			callEdge(in, n, n.Name, nil)
		}
	})
}

func databaseEdge(in *Input, n *Node, url []byte) {
	if _, database := in.database(url); len(database) > 0 {
		in.Count(in.Entry(n, databaseType, database))
	}
}

func callEdge(in *Input, n *Node, app, server []byte) {
	if len(app) == 0 {
		return
	}
	e := in.Entry(n, callType, app)
	in.Count(e)
	e.Domain, e.Type, e.Name, e.Machine = app, serviceType, in.Tree.Domain, hostOf(server)
	in.Count(e)
}
