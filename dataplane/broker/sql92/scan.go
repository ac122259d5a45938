package sql92

import "strings"

// scanner cuts a condition into tokens. What is no token comes out a byte at a time, for the parser to refuse.
type scanner struct {
	source string
	// token is empty at the end of the source. It stops at end.
	token string
	end   int
}

func (s *scanner) next() {
	rest := skipBlanks(s.source[s.end:])
	s.token = rest[:tokenLength(rest)]
	s.end = len(s.source) - len(rest) + len(s.token)
}

// skipBlanks skips comments too.
func skipBlanks(rest string) string {
	for {
		switch rest = strings.TrimLeft(rest, " \t\r\n\f\ufeff"); {
		case strings.HasPrefix(rest, "--"):
			_, rest, _ = strings.Cut(rest, "\n")
		case strings.HasPrefix(rest, "/*") && strings.Contains(rest[2:], "*/"):
			_, rest, _ = strings.Cut(rest[2:], "*/")
		default:
			return rest
		}
	}
}

func tokenLength(rest string) int {
	switch {
	case rest == "":
		return 0
	case rest[0] == '\'':
		return textLength(rest)
	case isNumber(rest), isName(rest):
		n := 1
		for n < len(rest) && (isDigit(rest[n]) || isName(rest[n:]) || rest[n] == '.' || isNumber(rest) && isExponentSign(rest[n-1], rest[n])) {
			n++
		}
		return n
	case strings.HasPrefix(rest, "<="), strings.HasPrefix(rest, ">="), strings.HasPrefix(rest, "<>"):
		return 2
	}
	return 1
}

// textLength is 1 for a quote that is never closed. Within text, a quote is doubled.
func textLength(rest string) int {
	for n := 1; n < len(rest); n++ {
		if rest[n] != '\'' {
			continue
		}
		if n++; n == len(rest) || rest[n] != '\'' {
			return n
		}
	}
	return 1
}

func isExponentSign(before, c byte) bool { return before|0x20 == 'e' && (c == '+' || c == '-') }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isText(token string) bool { return len(token) > 1 && token[0] == '\'' }

func isNumber(token string) bool { return token != "" && (isDigit(token[0]) || token[0] == '.') }

func isName(token string) bool {
	return token != "" && ((token[0]|0x20)-'a' < 26 || token[0] == '_' || token[0] == '$')
}
