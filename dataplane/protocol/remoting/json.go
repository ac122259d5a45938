package remoting

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
)

// The JSON header, with keys in any order and unknown ones ignored:
//
//	{"code":10,"language":"GO","version":317,"opaque":2,"flag":0,"remark":"","extFields":{"k":"v"}}

func (c *Command) decodeJSON(header []byte) error {
	s := scanner{buf: header}
	for more := s.openObject(); more; more = s.nextMember() {
		switch string(s.key()) {
		case "code":
			c.Code = Code(s.int32())
		case "language":
			c.Language = languageNamed(s.value())
		case "version":
			c.Version = s.int32()
		case "opaque":
			c.opaque = s.int32()
		case "flag":
			c.flag = s.int32()
		case "remark":
			c.Remark = s.value()
		case "extFields":
			if err := c.decodeJSONFields(&s); err != nil {
				return err
			}
		default:
			s.value()
		}
	}
	if s.peek(); s.failed || s.pos < len(header) {
		return fmt.Errorf("the JSON header is malformed near byte %d", s.pos)
	}
	return nil
}

func (c *Command) decodeJSONFields(s *scanner) error {
	if s.peek() != '{' {
		if s.value() != nil {
			s.failed = true
		}
		return nil
	}
	for more := s.openObject(); more; more = s.nextMember() {
		if s.plainFields(&c.Fields); len(c.Fields) == MaxFields {
			return errTooManyFields
		}
		if key, value := s.key(), s.value(); value != nil {
			f := c.Fields.extend()
			f.Key, f.Value = key, value
		}
	}
	return nil
}

func languageNamed(name []byte) Language {
	for l, known := range &languageNames {
		if string(name) == known {
			return Language(l)
		}
	}
	return languageOther
}

var versionToOpaque = fmt.Sprintf(`","version":%d,"opaque":`, Version)

// appendJSONHead appends the header up to the opening of its fields.
func appendJSONHead(dst []byte, h head) []byte {
	dst = strconv.AppendInt(append(dst, `{"code":`...), int64(h.code), 10)
	dst = append(append(dst, `,"language":"`...), h.language.String()...)
	dst = strconv.AppendInt(append(dst, versionToOpaque...), int64(h.opaque), 10)
	dst = append(append(dst, `,"flag":`...), '0'+byte(h.flag))
	if h.remark != "" {
		dst = appendQuoted(append(dst, `,"remark":`...), h.remark)
	}
	return append(dst, `,"extFields":{`...)
}

// appendComma parts a field from the one before it.
func appendComma(dst []byte) []byte {
	if dst[len(dst)-1] != '{' {
		return append(dst, ',')
	}
	return dst
}

// appendJSONName starts a field whose name needs no escape.
func appendJSONName(dst []byte, name string) []byte {
	return append(append(append(appendComma(dst), '"'), name...), `":`...)
}

// appendQuoted is here because encoding/json cannot append without allocating.
func appendQuoted[T text](dst []byte, s T) []byte {
	start := len(dst) + 1
	if dst = append(append(dst, '"'), s...); isPlain(dst[start:]) {
		return append(dst, '"')
	}
	const hex = "0123456789abcdef"
	dst = dst[:start]
	for i := range len(s) {
		if b := s[i]; needsEscape[b] {
			dst = append(dst, '\\', 'u', '0', '0', hex[b>>4], hex[b&0xF])
		} else {
			dst = append(dst, b)
		}
	}
	return append(dst, '"')
}

// isPlain reports whether no byte needs an escape. It tests eight at once.
func isPlain(s []byte) bool {
	for ; len(s) >= 8; s = s[8:] {
		if word := binary.LittleEndian.Uint64(s); below(word, ' ')|quotesOrEscapes(word) != 0 {
			return false
		}
	}
	return !slices.ContainsFunc(s, func(b byte) bool { return needsEscape[b] })
}

var needsEscape = func() (table [256]bool) {
	for b := range table {
		table[b] = b < ' ' || b == '"' || b == '\\'
	}
	return table
}()
