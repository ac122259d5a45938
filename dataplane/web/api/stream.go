package api

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
)

// WriteJSON writes the trace a node at a time. An encoder would hold all of it, several times over.
func (t Trace) WriteJSON(w io.Writer) error {
	s := &jsonStream{Writer: bufio.NewWriterSize(w, 32<<10)}
	writeTree := func(t *TraceTree) {
		s.open(struct {
			*TraceTree
			Nodes struct{} `json:"nodes,omitzero"`
		}{TraceTree: t})
		writeList(s, "nodes", t.Nodes, func(n *TraceNode) { s.value(n, "") })
		s.text("}")
	}
	s.open(struct {
		Trace
		Trees   struct{} `json:"trees,omitzero"`
		Related struct{} `json:"related,omitzero"`
	}{Trace: t})
	writeList(s, "trees", t.Trees, writeTree)
	writeList(s, "related", t.Related, writeTree)
	s.text("}\n")
	return cmp.Or(s.err, s.Flush())
}

// jsonStream keeps its first error, and writes nothing after it.
type jsonStream struct {
	*bufio.Writer
	err error
}

func (s *jsonStream) text(text string) {
	if s.err == nil {
		_, s.err = s.WriteString(text)
	}
}

// open writes an object that has fields, and leaves it open for more.
func (s *jsonStream) open(object any) { s.value(object, "}") }

func (s *jsonStream) value(v any, without string) {
	var encoded []byte
	if s.err == nil {
		encoded, s.err = json.Marshal(v)
	}
	if s.err == nil {
		_, s.err = s.Write(bytes.TrimSuffix(encoded, []byte(without)))
	}
}

func writeList[T any](s *jsonStream, field string, items []T, write func(*T)) {
	s.text(`,"` + field + `":[`)
	for i := range items {
		if i > 0 {
			s.text(",")
		}
		write(&items[i])
	}
	s.text("]")
}
