package admin

import (
	"fmt"
	"strings"
)

// MaxHolds is how many holds a Left lists.
const MaxHolds = 100

// Left is what would be lost if a group went now.
type Left struct {
	// Unconsumed counts the messages that are held. Holds are the largest parts of them.
	Unconsumed int64  `json:"unconsumed"`
	Holds      []Hold `json:"holds,omitempty"`
	// Delayed and DeadLetters have yet to be passed to another group. A batch counts once in Delayed.
	Delayed     int64 `json:"delayed"`
	DeadLetters int64 `json:"deadLetters"`
	// Undecided transactions stay until their producers decide them, or their checks run out.
	Undecided int64 `json:"undecided"`
	// Problem says why those are not moving.
	Problem string `json:"problem,omitempty"`
}

// Hold is what one consumer group has yet to consume of one topic.
type Hold struct {
	Topic string `json:"topic"`
	// Group is empty if nobody consumes the topic. Its messages then stay for the retention time.
	Group    string `json:"group,omitempty"`
	Messages int64  `json:"messages"`
}

// Empty reports whether nothing is left.
func (l Left) Empty() bool { return l.Unconsumed+l.Delayed+l.DeadLetters+l.Undecided == 0 }

// String says it in one line.
func (l Left) String() string {
	const named = 3
	if l.Empty() {
		return "nothing"
	}
	var parts []string
	for _, h := range l.Holds[:min(len(l.Holds), named)] {
		if h.Group == "" {
			parts = append(parts, fmt.Sprintf("%d of topic %s, which nobody consumes", h.Messages, h.Topic))
		} else {
			parts = append(parts, fmt.Sprintf("%d of topic %s for consumer group %s", h.Messages, h.Topic, h.Group))
		}
	}
	if len(l.Holds) > named {
		parts = append(parts, fmt.Sprintf("and more, %d unconsumed in all", l.Unconsumed))
	}
	if l.Delayed > 0 {
		parts = append(parts, fmt.Sprintf("%d delayed", l.Delayed))
	}
	if l.DeadLetters > 0 {
		parts = append(parts, fmt.Sprintf("%d dead letters", l.DeadLetters))
	}
	if l.Undecided > 0 {
		parts = append(parts, fmt.Sprintf("%d undecided transactions", l.Undecided))
	}
	if l.Problem != "" {
		parts = append(parts, l.Problem)
	}
	return strings.Join(parts, "; ")
}
