package remoting

import (
	"encoding/binary"
	"math/bits"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/buger/jsonparser"
)

// scanner reads a JSON header in one pass, and unescapes its strings in place.
// Every send goes through it, and jsonparser takes over twice as long.
//
// It reads all valid JSON as encoding/json does, and is lenient where that is
// harmless. After a failure its results are meaningless, and its loops end.
type scanner struct {
	buf    []byte
	pos    int
	failed bool
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.pos < len(s.buf); s.pos++ {
		if b := s.buf[s.pos]; b > ' ' {
			return b
		}
	}
	return 0
}

func (s *scanner) accept(b byte) bool {
	if s.peek() != b {
		return false
	}
	s.pos++
	return true
}

func (s *scanner) expect(b byte) {
	if !s.accept(b) {
		s.failed = true
	}
}

// openObject reports whether the object that starts here has a member.
func (s *scanner) openObject() bool {
	s.expect('{')
	return !s.failed && !s.accept('}')
}

// nextMember reports whether the object has another member.
func (s *scanner) nextMember() bool {
	if !s.failed && s.accept(',') {
		return true
	}
	s.expect('}')
	return false
}

// endOfPlain returns the index of the first byte from i on that would need an escape.
// For the short strings of a header, a loop over bytes is the fastest.
func endOfPlain(buf []byte, i int) int {
	for uint(i) < uint(len(buf)) && !needsEscape[buf[i]] {
		i++
	}
	return i
}

// plainFields reads members for as long as they are written "key":"value", with no space
// and no escape, and a comma follows. That is nearly all.
func (s *scanner) plainFields(fields *Fields) {
	buf, at := s.buf, s.pos
	for len(*fields) < MaxFields && at < len(buf) && buf[at] == '"' {
		keyEnd := endOfPlain(buf, at+1)
		end := endOfPlain(buf, keyEnd+3)
		if end+2 > len(buf) || string(buf[keyEnd:keyEnd+3]) != `":"` || string(buf[end:end+2]) != `",` {
			break
		}
		f := fields.extend()
		f.Key, f.Value = buf[at+1:keyEnd:keyEnd], buf[keyEnd+3:end:end]
		at = end + 2
	}
	s.pos = at
}

func (s *scanner) key() []byte {
	s.expect('"')
	buf, start := s.buf, s.pos
	if end := endOfPlain(buf, start); end+2 <= len(buf) && string(buf[end:end+2]) == `":` {
		s.pos = end + 2
		return buf[start:end:end]
	}
	key := s.restOfString()
	s.expect(':')
	return key
}

// value returns the content of a string, nil for null, and the source text of
// anything else: some clients leave the numbers in extFields unquoted.
func (s *scanner) value() []byte {
	if s.accept('"') {
		return s.restOfString()
	}
	value, kind, end, err := jsonparser.Get(s.buf[s.pos:])
	if err != nil {
		s.failed = true
		return nil
	}
	if s.pos += end; kind == jsonparser.Null {
		return nil
	}
	return value
}

func (s *scanner) int32() int32 {
	s.peek()
	rest, size := s.buf[s.pos:], 0
	for size < len(rest) && (rest[size]-'0' <= 9 || rest[size] == '-') {
		size++
	}
	s.pos += size
	n, ok := parseInt(rest[:size], 32)
	if !ok {
		s.failed = true
	}
	return int32(n)
}

// restOfString reads from after an opening quote to after the closing one.
func (s *scanner) restOfString() []byte {
	buf, start := s.buf, s.pos
	from := quoteOrEscape(buf, start)
	to := from // Unescaped text is never longer, so writing stays behind reading.
	for from < len(buf) {
		if buf[from] == '"' {
			s.pos = from + 1
			return buf[start:to:to]
		}
		r, size := unescape(buf[from:])
		if size == 0 {
			break
		}
		to += utf8.EncodeRune(buf[to:], r)
		end := quoteOrEscape(buf, from+size)
		to += copy(buf[to:], buf[from+size:end])
		from = end
	}
	s.pos, s.failed = from, true
	return nil
}

// quoteOrEscape returns the index of the next quote or backslash from i on, or
// len(buf). It tests eight bytes at once.
func quoteOrEscape(buf []byte, i int) int {
	for ; i+8 <= len(buf); i += 8 {
		if found := quotesOrEscapes(binary.LittleEndian.Uint64(buf[i:])); found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(buf) && buf[i] != '"' && buf[i] != '\\' {
		i++
	}
	return i
}

const ones, highs = 0x0101010101010101, 0x8080808080808080

// below sets the high bit of the first of word's bytes that is less than n, and maybe of later ones.
func below(word, n uint64) uint64 { return (word - ones*n) &^ word & highs }

func quotesOrEscapes(word uint64) uint64 {
	return below(word^(ones*'"'), 1) | below(word^(ones*'\\'), 1)
}

// unescape decodes the escape that p starts with. Its size is 0 if it is malformed.
func unescape(p []byte) (r rune, size int) {
	if len(p) >= 6 && string(p[:5]) == `\u000` && p[5]-'0' <= 9 { // the separators of a message's properties
		return rune(p[5] - '0'), 6
	}
	if r, ok := codeUnit(p); ok {
		if !utf16.IsSurrogate(r) {
			return r, 6
		}
		low, _ := codeUnit(p[6:])
		if r = utf16.DecodeRune(r, low); r == unicode.ReplacementChar {
			return r, 6
		}
		return r, 12
	}
	if len(p) >= 2 {
		if i := strings.IndexByte(`"\/bfnrt`, p[1]); i >= 0 {
			return rune("\"\\/\b\f\n\r\t"[i]), 2
		}
	}
	return 0, 0
}

// codeUnit decodes the \uXXXX that p starts with.
func codeUnit(p []byte) (r rune, ok bool) {
	if len(p) < 6 || p[0] != '\\' || p[1] != 'u' {
		return 0, false
	}
	for _, b := range p[2:6] {
		switch lower := b | 0x20; {
		case b-'0' <= 9:
			r = r<<4 | rune(b-'0')
		case lower-'a' <= 5:
			r = r<<4 | rune(lower-'a'+10)
		default:
			return 0, false
		}
	}
	return r, true
}
