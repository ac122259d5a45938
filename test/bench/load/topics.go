package load

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"time"
)

const topicDigits = 6

// NumberedTopic names one of many topics. All such names have the same length.
func NumberedTopic(n int) string { return fmt.Sprintf("topic-%0*d", topicDigits, n) }

type scattered struct {
	Wire
	topics   int64
	digitsAt int
}

// OverTopics turns a wire to NumberedTopic(0) into one that draws each send's topic at random.
func OverTopics(wire Wire, topics int) Wire {
	frame, _ := wire.Frame(0, nil)
	first := []byte(NumberedTopic(0))
	return scattered{Wire: wire, topics: int64(topics), digitsAt: bytes.Index(frame, first) + len(first) - topicDigits}
}

func (w scattered) Stamp(frame []byte, seq int64, now time.Time) {
	putDecimal(frame[w.digitsAt:][:topicDigits], rand.Int64N(w.topics))
	w.Wire.Stamp(frame, seq, now)
}
