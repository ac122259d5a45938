package store

// Acked is a run of one queue's offsets that a group has finished with, by acks or by
// a commit. A commit also passes the messages that the group's filter left out.
type Acked struct {
	Reading
	Queue int
	// To is exclusive.
	From, To Offset
}

func (e *Effects) ack(sub *subscription, queue int, from, to Offset) {
	run := Acked{Reading: Reading{sub.Topic, sub.Group}, Queue: queue, From: from, To: to}
	switch last := len(e.Acked) - 1; {
	case from >= to:
	case last >= 0 && e.Acked[last].To == from && e.Acked[last].Queue == queue && e.Acked[last].Reading == run.Reading:
		e.Acked[last].To = to
	default:
		e.Acked = append(e.Acked, run)
	}
}
