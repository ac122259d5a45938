package cat

import (
	"github.com/millrace/millrace/dataplane/monitor/field"
	"github.com/millrace/millrace/dataplane/monitor/tree"
)

// decodeNT1 reads a binary tree. Numbers are varints, and strings are led by
// their length. Ten header strings are followed by records:
//
//	t           time (Unix ms)  type  name                  a transaction begins
//	T           status  data  duration (µs)                 the innermost one ends
//	E, H, M, L  time (Unix ms)  type  name  status  data
func decodeNT1(t *tree.Tree, body []byte) error {
	r := field.NewReader(body)
	t.Domain, t.Hostname, t.IP = r.Bytes(), r.Bytes(), r.Bytes()
	t.ThreadGroup, t.ThreadID, t.ThreadName = r.Bytes(), r.Bytes(), r.Bytes()
	t.ID, t.ParentID, t.RootID, t.SessionToken = r.Bytes(), r.Bytes(), r.Bytes(), r.Bytes()
	for r.More() && !t.HeaderOnly {
		tag := r.Byte()
		if tag == 'T' {
			n := t.Close()
			if n == nil {
				return errUnopened
			}
			n.Status, n.Data, n.Micros = r.Bytes(), r.Bytes(), int64(r.Uvarint())
			continue
		}
		n, err := appendNode(t, tag)
		if err != nil {
			return err
		}
		n.UnixMilli, n.Type, n.Name = int64(r.Uvarint()), r.Bytes(), r.Bytes()
		if n.Kind != tree.Transaction {
			n.Status, n.Data = r.Bytes(), r.Bytes()
		}
	}
	if r.Failed() {
		return errCutShort
	}
	return finish(t)
}
