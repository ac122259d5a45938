package cat

import (
	"bytes"
	"strconv"
	"time"

	"github.com/millrace/millrace/dataplane/monitor/field"
	"github.com/millrace/millrace/dataplane/monitor/tree"
)

// timeShape has a zero wherever a PT1 time has a digit.
const timeShape = "0000-00-00 00:00:00.000"

const secondBytes = len(timeShape) - len(".000")

var (
	errHeader   = malformed("the header does not have ten fields")
	errLine     = malformed("a line does not begin with a tag and a time, or does not end")
	errDuration = malformed("a transaction has no duration")
)

// decodePT1 reads a text tree. With → for a tab and ¶ for a line feed, the ten
// header fields, each led by →, and one ¶ are followed by lines:
//
//	t time → type → name →¶                                  a transaction begins
//	T time → type → name → status → digits "us" → data →¶    the innermost one ends
//	A time → type → name → status → digits "us" → data →¶    one without children
//	E time → type → name → status → data →¶                  and likewise H, M, L
//
// Times are the sender's wall clock, without a zone.
func decodePT1(t *tree.Tree, body []byte, arrival time.Time, zones tree.Zones) error {
	header, body := field.Cut(body, '\n')
	if bytes.Count(header, []byte{'\t'}) < 10 || header[0] != '\t' {
		return errHeader
	}
	header = header[1:]
	next := func() (text []byte) {
		text, header = field.Cut(header, '\t')
		return orEmpty(text)
	}
	t.Domain, t.Hostname, t.IP = next(), next(), next()
	t.ThreadGroup, t.ThreadID, t.ThreadName = next(), next(), next()
	t.ID, t.ParentID, t.RootID, t.SessionToken = next(), next(), next(), next()

	if t.HeaderOnly || len(body) == 0 {
		return nil
	} else if !beginsLine(body, nil) {
		return errLine
	}
	// The C library and its wrappers escape nothing, so C:\temp must stay as it is.
	escaped := (string(t.ThreadGroup) != "cat" || string(t.ThreadName) != "cat") && bytes.IndexByte(body, '\\') >= 0
	var clock wallClock
	for len(body) > 0 {
		line, rest, ok := cutLine(body)
		if !ok {
			return errLine
		}
		if err := decodeLine(t, line, &clock); err != nil {
			return err
		}
		body = rest
	}
	if len(t.Nodes) == 0 {
		return nil
	}

	offset := zoneOffset(t, arrival, zones).Milliseconds()
	for i := range t.Nodes {
		n := &t.Nodes[i]
		n.UnixMilli -= offset
		if escaped {
			n.Type, n.Name, n.Status, n.Data = unescape(n.Type), unescape(n.Name), unescape(n.Status), unescape(n.Data)
		}
	}
	return finish(t)
}

// cutLine splits off the first line. Unescaped data may itself hold a tab and a
// line feed, so they end a line only before another line or the end of the frame.
func cutLine(body []byte) (line, rest []byte, ok bool) {
	for end := len(timeShape) + 3; end < len(body); end++ {
		i := bytes.IndexByte(body[end:], '\n')
		if i < 0 {
			break
		}
		end += i
		if rest = body[end+1:]; body[end-1] == '\t' && (len(rest) == 0 || beginsLine(rest, body)) {
			return body[:end-1], rest, true
		}
	}
	return nil, nil, false
}

// beginsLine may be given a line that is known to begin well, whose second b most likely shares.
func beginsLine(b, known []byte) bool {
	if len(b) < len(timeShape)+2 || b[len(timeShape)+1] != '\t' {
		return false
	}
	from := 0
	if known != nil && string(b[1:1+secondBytes]) == string(known[1:1+secondBytes]) {
		from = secondBytes
	}
	for i := from; i < len(timeShape); i++ {
		c := b[1+i]
		if c >= '0' && c <= '9' {
			c = '0'
		}
		if c != timeShape[i] {
			return false
		}
	}
	return true
}

func decodeLine(t *tree.Tree, line []byte, clock *wallClock) error {
	tag, stamp, fields := line[0], line[1:], line[len(timeShape)+2:]
	typ, fields := field.Cut(fields, '\t')
	if tag == 'T' {
		_, err := endTransaction(t, fields)
		return err
	}
	atomic := tag == 'A'
	if atomic {
		tag = 't'
	}
	n, err := appendNode(t, tag)
	if err != nil {
		return err
	}
	n.UnixMilli, n.Type = clock.milli(stamp), typ
	switch {
	case atomic:
		n.Name, err = endTransaction(t, fields)
	case tag == 't':
		n.Name = fields
	default:
		n.Name, fields = field.Cut(fields, '\t')
		n.Status, fields = field.Cut(fields, '\t')
		n.Data = orEmpty(fields)
	}
	return err
}

// endTransaction closes a transaction with a line's fields from the name on. The
// name is whatever precedes status and duration, as it may hold unescaped tabs.
func endTransaction(t *tree.Tree, fields []byte) (name []byte, err error) {
	n := t.Close()
	if n == nil {
		return nil, errUnopened
	}
	name, rest := field.Cut(fields, '\t')
	status, rest := field.Cut(rest, '\t')
	for len(rest) > 0 {
		text, data := field.Cut(rest, '\t')
		if digits, ok := bytes.CutSuffix(text, []byte("us")); ok {
			if n.Micros, err = strconv.ParseInt(string(digits), 10, 64); err == nil {
				n.Status, n.Data = status, orEmpty(data)
				return name, nil
			}
		}
		name, status, rest = fields[:len(name)+1+len(status)], text, data
	}
	return nil, errDuration
}

// wallClock reads times of timeShape as if they were UTC, and remembers the latest second.
type wallClock struct {
	second      []byte
	secondMilli int64
}

func (c *wallClock) milli(stamp []byte) int64 {
	number := func(from, to int) (n int) {
		for _, digit := range stamp[from:to] {
			n = n*10 + int(digit-'0')
		}
		return n
	}
	if string(stamp[:secondBytes]) != string(c.second) {
		c.second = stamp[:secondBytes]
		c.secondMilli = time.Date(number(0, 4), time.Month(number(5, 7)), number(8, 10), number(11, 13), number(14, 16), number(17, 19), 0, time.UTC).UnixMilli()
	}
	return c.secondMilli + int64(number(20, 23))
}

func orEmpty(text []byte) []byte {
	if string(text) == "null" {
		return nil
	}
	return text
}

var unescaped = [256]byte{'t': '\t', 'r': '\r', 'n': '\n', '\\': '\\'}

// unescape works in place. A backslash that begins no known pair stays.
func unescape(text []byte) []byte {
	first := bytes.IndexByte(text, '\\')
	if first < 0 {
		return text
	}
	out := text[:first]
	for i := first; i < len(text); i++ {
		c := text[i]
		if c == '\\' && i+1 < len(text) && unescaped[text[i+1]] != 0 {
			i++
			c = unescaped[text[i]]
		}
		out = append(out, c)
	}
	return out
}
