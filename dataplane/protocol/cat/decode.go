// Package cat speaks to CAT's clients: it takes their frames, decodes them, and
// tells them over HTTP where to send.
//
// A connection carries frames one way, with no handshake and no reply:
//
//	length (4 bytes, big-endian, not counting itself) | "NT1", "PT1" or "NM1" | ...
package cat

import (
	"fmt"
	"time"

	"github.com/millrace/millrace/dataplane/monitor/tree"
)

// format is what a payload begins with.
type format string

const (
	nt1           format = "NT1"
	pt1           format = "PT1"
	nm1           format = "NM1"
	unknownFormat format = ""
)

func formatOf(payload []byte) format {
	for _, f := range [...]format{nt1, pt1, nm1} {
		if len(payload) >= len(f) && string(payload[:len(f)]) == string(f) {
			return f
		}
	}
	return unknownFormat
}

var (
	errCutShort = malformed("a field is cut short")
	errUnopened = malformed("a transaction ends that never began")
	errUnclosed = malformed("a transaction never ends")
	errTag      = malformed("a record has an unknown tag")
)

func malformed(cause string) error { return fmt.Errorf("%w: %s", tree.ErrMalformed, cause) }

// Decode is the tree.Decoder for all three formats.
func Decode(t *tree.Tree, frame []byte, arrival time.Time, zones tree.Zones) error {
	t.Reset()
	f := formatOf(frame)
	switch body := frame[len(f):]; f {
	case nt1:
		return decodeNT1(t, body)
	case pt1:
		return decodePT1(t, body, arrival, zones)
	case nm1:
		return decodeNM1(t, body)
	default:
		return tree.ErrUnknownFormat
	}
}

// appendNode adds the node that a record's tag, the same in NT1 and PT1, begins.
func appendNode(t *tree.Tree, tag byte) (*tree.Node, error) {
	switch tag {
	case 't':
		return t.Append(tree.Transaction)
	case 'E':
		return t.Append(tree.Event)
	case 'H':
		return t.Append(tree.Heartbeat)
	case 'M':
		return t.Append(tree.MetricRecord)
	case 'L':
		return t.Append(tree.TraceLine)
	}
	return nil, errTag
}

// finish checks a tree whose records have all been read, and reads its metrics.
func finish(t *tree.Tree) error {
	if !t.Closed() {
		return errUnclosed
	}
	t.MarkContinued()
	for i := range t.Nodes {
		if n := &t.Nodes[i]; n.Kind == tree.MetricRecord {
			if metric, ok := parseMetricRecord(n); ok {
				t.Metrics = append(t.Metrics, metric)
			}
		}
	}
	return nil
}
