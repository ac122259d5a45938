package store

import (
	"errors"
	"fmt"

	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/codec"
)

// MaxTopics is far above any real catalogue, and stops a runaway client.
const MaxTopics = 100_000

// Refusals that concern topics.
var (
	ErrNoTopic       = errors.New("the topic does not exist")
	ErrNoQueue       = errors.New("the topic has no such queue")
	ErrTooManyTopics = fmt.Errorf("the broker has reached its limit of %d topics", MaxTopics)
)

// TopicSpec is how a topic was made.
type TopicSpec struct {
	Queues int
	// DeadLetters never expire.
	DeadLetters bool
}

func (spec TopicSpec) encode(w codec.Writer) codec.Writer {
	return w.Uint(uint64(spec.Queues)).Bool(spec.DeadLetters)
}

func decodeTopicSpec(r *codec.Reader) TopicSpec {
	return TopicSpec{Queues: int(uint16(r.Uint())), DeadLetters: r.Bool()}
}

// CreateTopic makes a topic, unless there is one of that name.
type CreateTopic struct {
	Name string
	Spec TopicSpec
}

func (CreateTopic) kind() recordKind                     { return kindCreateTopic }
func (c CreateTopic) encode(w codec.Writer) codec.Writer { return c.Spec.encode(w.Text(c.Name)) }

// QueueName identifies a queue.
type QueueName struct {
	Topic string
	Queue int
}

// Bounds are the offsets that a queue holds: from Min up to, but not including, Next.
type Bounds struct {
	Min, Next Offset
}

// topicID is never used twice.
type topicID uint32

type topic struct {
	id topicID
	// unsaved is set if any of its queues is.
	unsaved bool
	name    string
	queues  []*queue
	placement
	origin
	settings catalogue.TopicSettings
	spec     TopicSpec
}

// queue begins with what a send touches, since among many queues each line of it is a cache miss.
type queue struct {
	topic   *topic
	index   uint16
	unsaved bool
	// grownAt is the last entry that added to it.
	grownAt uint64

	min, next Offset
	// bytes is the size of all its messages ever.
	bytes  int64
	recent recentRefs
	// savedMin is min as Pebble has it.
	savedMin Offset
	// bornAtBytes is the store's enqueuedBytes before its first message.
	bornAtBytes int64
	gaps        []gap
	// revived are the dead letters above min that have been sent again, in order.
	revived []Offset

	// oldest caches the ref at min, for the goroutine that expires and reclaims.
	oldest ref
}

func (q *queue) name() QueueName { return QueueName{Topic: q.topic.name, Queue: int(q.index)} }

func (q *queue) bounds() Bounds { return Bounds{Min: q.min, Next: q.next} }

// ensureTopic returns the named topic. If there is none, and spec has queues, it makes one.
func (s *Store) ensureTopic(name []byte, spec TopicSpec) (*topic, error) {
	switch t := s.topicNamed(name); {
	case t != nil:
		return t, nil
	case spec.Queues == 0:
		return nil, ErrNoTopic
	case len(s.topics) >= MaxTopics:
		return nil, ErrTooManyTopics
	}
	s.lastTopicID++
	t := s.addTopic(s.lastTopicID, string(name), spec, s.takeOrigin(string(name)))
	s.saveTopic(t)
	s.shareTopic(t)
	return t, nil
}

func (s *Store) saveTopic(t *topic) {
	s.admin.topicEdits++
	s.unsaved.set(topicKey(t.id), t.settings.Encode(t.encode(t.spec.encode(codec.Writer{}.Text(t.name)))))
}

func (s *Store) addTopic(id topicID, name string, spec TopicSpec, o origin) *topic {
	t := &topic{id: id, name: name, origin: o}
	t.setSpec(spec)
	s.topics[name], s.topicsByID[id] = t, t
	return t
}

// setSpec only ever adds queues.
func (t *topic) setSpec(spec TopicSpec) {
	for t.spec = spec; len(t.queues) < spec.Queues; {
		t.queues = append(t.queues, &queue{topic: t, index: uint16(len(t.queues)), min: t.floor, next: t.floor, savedMin: t.floor})
	}
}

func (s *Store) queue(name QueueName) (*queue, error) {
	t := s.topics[name.Topic]
	if t == nil {
		return nil, ErrNoTopic
	}
	return t.queue(name.Queue)
}

func (t *topic) queue(index int) (*queue, error) {
	if index < 0 || index >= len(t.queues) {
		return nil, ErrNoQueue
	}
	return t.queues[index], nil
}

func (s *Store) queueByID(id topicID, index int) (*queue, error) {
	t := s.topicsByID[id]
	if t == nil {
		return nil, ErrNoTopic
	}
	return t.queue(index)
}

// Topic returns the spec of a topic, if it exists.
func (s *Store) Topic(name string) (TopicSpec, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if t := s.topics[name]; t != nil {
		return t.spec, true
	}
	return TopicSpec{}, false
}

// Bounds returns the offsets that a queue holds.
func (s *Store) Bounds(name QueueName) (Bounds, error) {
	_, bounds, err := s.find(name)
	return bounds, err
}

func (s *Store) find(name QueueName) (*queue, Bounds, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	q, err := s.queue(name)
	if err != nil {
		return nil, Bounds{}, err
	}
	return q, q.bounds(), nil
}
