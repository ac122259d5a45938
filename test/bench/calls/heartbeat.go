package calls

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/millrace/millrace/test/internal/remoting"
)

// Filter is a subscription's expression.
type Filter struct{ Language, Expression string }

// All chooses every message.
var All = Filter{"TAG", "*"}

// Heartbeat is what Java's push consumer sends.
func Heartbeat(client, group, topic string, filter Filter) Request {
	return Request{Code: remoting.Heartbeat, Body: fmt.Appendf(nil, `{"clientID":%q,"consumerDataSet":[{"consumeFromWhere":"CONSUME_FROM_FIRST_OFFSET",`+
		`"consumeType":"CONSUME_PASSIVELY","groupName":%q,"messageModel":"CLUSTERING","subscriptionDataSet":[%s,%s],"unitMode":false}],`+
		`"heartbeatFingerprint":0,"producerDataSet":[{"groupName":"CLIENT_INNER_PRODUCER"}],"withoutSub":false}`,
		client, group, filter.subscription(topic), All.subscription("%RETRY%"+group))}
}

func (f Filter) subscription(topic string) []byte {
	s := struct {
		Codes      []int32  `json:"codeSet"`
		Language   string   `json:"expressionType"`
		Expression string   `json:"subString"`
		Version    int      `json:"subVersion"`
		Tags       []string `json:"tagsSet"`
		Topic      string   `json:"topic"`
	}{[]int32{}, f.Language, f.Expression, 1, []string{}, topic}
	if f.Language == All.Language && f != All {
		s.Tags = strings.Split(f.Expression, "||")
	}
	for _, tag := range s.Tags {
		var hash int32 // as Java's of a string
		for _, letter := range tag {
			hash = 31*hash + letter
		}
		s.Codes = append(s.Codes, hash)
	}
	text, _ := json.Marshal(s) // Numbers and strings always encode.
	return text
}
