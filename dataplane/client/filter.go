package client

import (
	"cmp"
	"strings"

	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// Filter chooses messages, on the server. The zero Filter takes all.
type Filter struct{ language, expression string }

// Tags takes the messages that have any of the tags.
func Tags(tags ...string) Filter { return Filter{wire.ExpressionTag, strings.Join(tags, "||")} }

// SQL takes the messages whose properties satisfy an SQL92 condition, such as "region = 'eu' AND total > 100".
func SQL(condition string) Filter { return Filter{wire.ExpressionSQL, condition} }

func (f Filter) onWire() (language, expression string) {
	return cmp.Or(f.language, wire.ExpressionTag), cmp.Or(f.expression, "*")
}
