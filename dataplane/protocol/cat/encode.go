package cat

import (
	"encoding/binary"

	"github.com/millrace/millrace/dataplane/monitor/field"
	"github.com/millrace/millrace/dataplane/monitor/tree"
)

var leafTags = [...]byte{tree.Event: 'E', tree.Heartbeat: 'H', tree.MetricRecord: 'M', tree.TraceLine: 'L'}

// AppendNT1 appends the payload that decodeNT1 reads as t.
func AppendNT1(dst []byte, t *tree.Tree) []byte {
	texts := func(texts ...[]byte) {
		for _, text := range texts {
			dst = field.AppendBytes(dst, text)
		}
	}
	open := int32(tree.NoParent)
	closeUpTo := func(parent int32) {
		for ; open != parent; open = t.Nodes[open].Parent {
			dst = append(dst, 'T')
			texts(t.Nodes[open].Status, t.Nodes[open].Data)
			dst = binary.AppendUvarint(dst, uint64(t.Nodes[open].Micros))
		}
	}
	dst = append(dst, nt1...)
	texts(t.Domain, t.Hostname, t.IP, t.ThreadGroup, t.ThreadID, t.ThreadName, t.ID, t.ParentID, t.RootID, t.SessionToken)
	for i := range t.Nodes {
		n := &t.Nodes[i]
		if closeUpTo(n.Parent); n.Kind == tree.Transaction {
			dst, open = binary.AppendUvarint(append(dst, 't'), uint64(n.UnixMilli)), int32(i)
			texts(n.Type, n.Name)
		} else {
			dst = binary.AppendUvarint(append(dst, leafTags[n.Kind]), uint64(n.UnixMilli))
			texts(n.Type, n.Name, n.Status, n.Data)
		}
	}
	closeUpTo(tree.NoParent)
	return dst
}
