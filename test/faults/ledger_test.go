package faults

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/millrace/millrace/test/internal/rmq"
)

// A ledger knows every message of one topic that was given to a producer, confirmed
// or not, and what has been seen at each place. It is safe for concurrent use.
type ledger struct {
	topic string

	mu    sync.Mutex
	sends []*send
	byKey map[string]*send
	// keys is what any receipt or delivery has shown to be at a place.
	keys  map[place]string
	fault error
}

// A place is where a message is stored.
type place struct {
	broker string
	queue  int
	offset int64
}

func placeOf(r rmq.Receipt) place { return place{r.Broker, r.Queue, r.Offset} }

// A send is one call of a producer. A client that retries may store its message more than once.
type send struct {
	key, producer string
	bodyBytes     int
	// ended is zero until the call returns.
	began, ended time.Time
	receipt      rmq.Receipt
	err          error
}

func (s send) confirmed() bool { return !s.ended.IsZero() && s.err == nil }

// body is random, and follows from the key.
func (s send) body() []byte {
	body := make([]byte, s.bodyBytes)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(s.key))).Read(body) // Never fails.
	return body
}

func newLedger(topic string) *ledger {
	return &ledger{topic: topic, byKey: map[string]*send{}, keys: map[place]string{}}
}

// send sends a new message synchronously, and notes the outcome.
func (l *ledger) send(name string, producer rmq.Producer, bodyBytes int) error {
	l.mu.Lock()
	s := &send{key: fmt.Sprint(l.topic, "-", len(l.sends)), producer: name, bodyBytes: bodyBytes, began: time.Now()}
	l.sends, l.byKey[s.key] = append(l.sends, s), s
	l.mu.Unlock()

	receipt, err := producer.Send(rmq.Sync, rmq.Message{Topic: l.topic, Keys: []string{s.key}, Body: s.body()})

	l.mu.Lock()
	defer l.mu.Unlock()
	if s.ended, s.receipt, s.err = time.Now(), receipt, err; err == nil {
		l.witness(s.key, placeOf(receipt))
	}
	return err
}

// deliver checks that a delivery is a message that was sent, unchanged, and returns its key.
func (l *ledger) deliver(d rmq.Delivery) string {
	key := strings.Join(d.Message.Keys, " ")
	l.mu.Lock()
	defer l.mu.Unlock()
	if s := l.byKey[key]; s == nil {
		l.fault = cmp.Or(l.fault, fmt.Errorf("received %q, which nobody sent", key))
	} else if !bytes.Equal(d.Message.Body, s.body()) {
		l.fault = cmp.Or(l.fault, fmt.Errorf("received %s with a body that was not sent", key))
	}
	l.witness(key, placeOf(d.Receipt))
	return key
}

// witness needs mu. Two messages at one place mean that one was shown before it was committed.
func (l *ledger) witness(key string, at place) {
	if other, taken := l.keys[at]; taken && other != key {
		l.fault = cmp.Or(l.fault, fmt.Errorf("both %s and %s were seen at %+v", other, key, at))
	}
	l.keys[at] = key
}

func (l *ledger) firstFault() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fault
}

// where returns the sends that keep accepts, in the order in which they began.
func (l *ledger) where(keep func(send) bool) (sends []send) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.sends {
		if keep(*s) {
			sends = append(sends, *s)
		}
	}
	return sends
}

// An inbox is what one consumer has received. It is safe for concurrent use.
type inbox struct {
	group string
	close func()

	mu       sync.Mutex
	arrivals map[string][]arrival
}

type arrival struct {
	receipt  rmq.Receipt
	bornHost string
}

func (in *inbox) add(key string, d rmq.Delivery) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.arrivals[key] = append(in.arrivals[key], arrival{d.Receipt, d.BornHost})
}

// find returns the arrival of a send under the very receipt that confirmed it.
func (in *inbox) find(s send) (arrival, bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	arrivals := in.arrivals[s.key]
	if i := slices.IndexFunc(arrivals, func(a arrival) bool { return a.receipt == s.receipt }); i >= 0 {
		return arrivals[i], true
	}
	return arrival{}, false
}

// has returns an error unless each of the sends has arrived from the place that was confirmed.
func (in *inbox) has(sends []send) error {
	missing := slices.DeleteFunc(slices.Clone(sends), func(s send) bool {
		_, found := in.find(s)
		return found
	})
	if len(missing) == 0 {
		return nil
	}
	first := missing[0]
	in.mu.Lock()
	defer in.mu.Unlock()
	return fmt.Errorf("group %s lacks %d of %d confirmed messages, such as %s, which was confirmed at %s as %+v and has arrived as %+v",
		in.group, len(missing), len(sends), first.key, first.ended.Format(time.StampMilli), first.receipt, in.arrivals[first.key])
}
