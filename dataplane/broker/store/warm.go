package store

// coldTopics is where topics and their queues outgrow a processor's cache.
const coldTopics = 2048

// warmQueues reads the memory that the sends among records are about to change. One send at a time
// would wait for six cache misses in a row, and the processor overlaps those of these short loops.
func (s *Store) warmQueues(records []byte) {
	if len(s.topics) < coldTopics {
		return
	}
	type target struct {
		name  []byte
		index int
		topic *topic
		queue *queue
	}
	var buf [64]target
	for len(records) > 0 {
		targets := buf[:0]
		for len(records) > 0 && len(targets) < len(buf) {
			kind, fields, rest, _ := cutRecord(records) // apply reports a malformed record
			if records = rest; kind == kindSend {
				head, _, _ := decodeSend(fields)
				targets = append(targets, target{name: head.topic, index: head.queue})
			}
		}
		for i := range targets {
			targets[i].topic = s.topics[string(targets[i].name)]
		}
		for i := range targets {
			if t := targets[i].topic; t != nil && !t.settings.NoSend {
				targets[i].queue, _ = t.queue(targets[i].index)
			}
		}
		for i := range targets {
			if q := targets[i].queue; q != nil && q.next > 0 && len(q.recent.open) > 0 {
				s.warmed += q.recent.open[len(q.recent.open)-1]
			}
		}
	}
}
