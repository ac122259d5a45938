package cat

import (
	"bytes"
	"math"
	"strconv"

	"github.com/millrace/millrace/dataplane/monitor/field"
	"github.com/millrace/millrace/dataplane/monitor/tree"
)

// nullString stands for a missing string in an NM1 header. Elsewhere the same
// byte begins a length.
const nullString = 0xff

var (
	errMetricKind = malformed("a metric has an unknown kind")
	one           = []byte("1")
)

// decodeNM1 reads a bag of metrics, with strings and numbers as in NT1:
//
//	domain  host name  IP  n
//	n times:  time (Unix ms)  name  kind  count  IEEE 754 bits of the sum  duration (ms)
func decodeNM1(t *tree.Tree, body []byte) error {
	r := field.NewReader(body)
	nullable := func() []byte {
		if r.Skip(nullString) {
			return nil
		}
		return r.Bytes()
	}
	t.Domain, t.Hostname, t.IP = nullable(), nullable(), nullable()
	n := r.Uvarint()
	if n > tree.MaxNodes {
		return tree.ErrTooManyNodes
	}
	for ; n > 0; n-- {
		m := tree.Metric{UnixMilli: int64(r.Uvarint()), Name: r.Bytes()}
		kind := r.Bytes()
		m.Count = int64(r.Uvarint())
		sum, millis := math.Float64frombits(r.Uvarint()), int64(r.Uvarint())
		if r.Failed() {
			break
		}
		switch string(kind) {
		case "COUNT":
			m.Sum = float64(m.Count)
		case "SUM":
			m.Sum = sum
		case "DURATION":
			m.Sum = float64(millis)
		default:
			return errMetricKind
		}
		t.Metrics = append(t.Metrics, m)
	}
	if r.Failed() {
		return errCutShort
	}
	return nil
}

// parseMetricRecord reads an M record, whose status names the layout of its data:
//
//	C       count, 1 if empty
//	T, S    one value
//	S,C     count,sum
//	TC, TD  count,sum,k=v&k=v
func parseMetricRecord(n *tree.Node) (tree.Metric, bool) {
	m := tree.Metric{UnixMilli: n.UnixMilli, Name: n.Name}
	count, sum := one, n.Data
	switch string(n.Status) {
	case "C":
		if len(n.Data) > 0 {
			count = n.Data
		}
		sum = count
	case "T", "S":
	case "S,C":
		count, sum = field.Cut(n.Data, ',')
	case "TC", "TD":
		count, sum = field.Cut(n.Data, ',')
		sum, m.Tags = field.Cut(sum, ',')
	default:
		return m, false
	}
	if bytes.IndexByte(sum, ',') >= 0 { // written in the sender's locale
		sum = bytes.Replace(sum, []byte(","), []byte("."), 1)
	}
	var countErr, sumErr error
	m.Count, countErr = strconv.ParseInt(string(count), 10, 64)
	m.Sum, sumErr = strconv.ParseFloat(string(sum), 64)
	return m, countErr == nil && sumErr == nil
}
