package analyzer

import (
	"bytes"

	"github.com/millrace/millrace/dataplane/monitor/field"
)

// Storage counts calls by what they went to. The type is "SQL", "Cache" or "RPC", the
// name the operation, the peer the database, cache or application, and the detail its
// server. What a batch does not tell is empty.
var Storage = &Analyzer{
	Name:    "storage",
	Wants:   SQL | Cache | Squirrel | Call,
	Keeps:   Durations | Percentiles | Samples,
	Global:  true,
	Analyze: findStorage,
}

var (
	sqlType, rpcType               = []byte("SQL"), []byte("RPC")
	selectOperation, callOperation = []byte("select"), []byte("call")
)

func findStorage(in *Input) {
	in.Each(SQL, func(i int, n *Node) {
		e := in.Entry(n, sqlType, in.Note(i, "SQL.Method"))
		if len(e.Name) > 0 {
			e.Name = in.lower(e.Name)
		} else if !e.Batch {
			e.Name = selectOperation
		}
		e.Detail, e.Peer = in.database(in.Note(i, "SQL.Database"))
		e.Slow = countSlow(&n.Calls, in.Thresholds.StorageSQL)
		in.Count(e)
	})
	in.Each(Cache|Squirrel, func(i int, n *Node) {
		e := in.Entry(n, cacheType, n.Name[bytes.LastIndexByte(n.Name, ':')+1:])
		_, e.Peer = field.Cut(n.Type, '.')
		e.Detail, e.Slow = hostOf(in.Note(i, ".server")), countSlow(&n.Calls, in.Thresholds.StorageCache)
		in.Count(e)
	})
	in.Each(Call, func(i int, n *Node) {
		e := in.Entry(n, rpcType, callOperation)
		e.Peer, e.Detail = in.Note(i, "Call.app"), hostOf(in.Note(i, "Call.server"))
		e.Slow = countSlow(&n.Calls, in.Thresholds.StorageRPC)
		in.Count(e)
	})
}

// lower returns text in lower case, which is valid until the next tree.
func (in *Input) lower(text []byte) []byte {
	from := len(in.names)
	for _, c := range Clip(text, MaxNameBytes) {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		in.names = append(in.names, c)
	}
	return in.names[from:]
}

// database is parseJDBC, whose results are valid until the next call. Most calls repeat a URL.
func (in *Input) database(url []byte) (host, database []byte) {
	j := &in.jdbc
	if !bytes.Equal(url, j.url) {
		j.url = append(j.url[:0], url...)
		j.host, j.database = parseJDBC(j.url)
	}
	return j.host, j.database
}

// parseJDBC reads these forms, and leaves out credentials and options. A URL that
// names no database stands for its host.
//
//	jdbc:mysql://host:port/database?options, as most drivers have it
//	jdbc:sqlserver://host:port;databaseName=database
//	jdbc:oracle:thin:user/password@host:port:sid, or @//host:port/service
func parseJDBC(url []byte) (host, database []byte) {
	url, _ = field.Cut(url, '?')
	url, options := field.Cut(url, ';')
	url = url[bytes.LastIndexByte(url, '@')+1:]
	if _, rest, found := bytes.Cut(url, []byte("//")); found {
		url = rest
	} else if bytes.HasPrefix(url, []byte("jdbc:")) {
		return nil, url // in memory or in a file
	}
	address, database := field.Cut(url, '/')
	address, _ = field.Cut(address, ',') // the first of several
	if _, named, found := bytes.Cut(options, []byte("databaseName=")); found {
		database, _ = field.Cut(named, ';')
	} else if colon := bytes.LastIndexByte(address, ':'); len(database) == 0 && bytes.Count(address, []byte(":")) == 2 {
		address, database = address[:colon], address[colon+1:]
	}
	if host = hostOf(address); len(database) == 0 {
		database = host
	}
	return host, database
}
