package store

import (
	"container/heap"
	"encoding/binary"
	"slices"

	"github.com/millrace/millrace/dataplane/codec"
	"github.com/millrace/millrace/dataplane/kv"
)

// Transaction is a message that awaits its producer's decision. Times are in Unix milliseconds.
type Transaction struct {
	Position            Position
	Producers, Topic    string
	PreparedAt, CheckAt int64
	// Checks counts the times that a producer has been asked.
	Checks int
}

// transaction has its message in Pebble, so that it does not hold the log.
type transaction struct {
	Transaction
	// likeness is the same for twins, and 0 for a message without an id.
	likeness      uint64
	twinPublished bool
	// contents are the fields of a send record, until they are saved. Most are decided before that.
	contents  []byte
	heapIndex int
}

type transactions struct {
	open    map[Position]*transaction
	byCheck checkHeap
	twins   map[uint64][]*transaction
	unsaved map[*transaction]struct{}
}

func (ts *transactions) add(t *transaction) {
	ts.open[t.Position] = t
	heap.Push(&ts.byCheck, t)
	if t.likeness != 0 {
		ts.twins[t.likeness] = append(ts.twins[t.likeness], t)
	}
}

func (s *Store) endTransaction(t *transaction) {
	ts := &s.transactions
	delete(ts.open, t.Position)
	delete(ts.unsaved, t)
	heap.Remove(&ts.byCheck, t.heapIndex)
	ts.twins[t.likeness] = slices.DeleteFunc(ts.twins[t.likeness], func(twin *transaction) bool { return twin == t })
	if len(ts.twins[t.likeness]) == 0 {
		delete(ts.twins, t.likeness)
	}
	if s.unsaved.heldBytes -= len(t.contents); t.contents == nil {
		s.unsaved.delete(positionKey(keyTransaction, t.Position))
		s.unsaved.delete(positionKey(keyPrepared, t.Position))
	}
}

func (s *Store) saveTransactions() {
	for t := range s.transactions.unsaved {
		s.unsaved.set(positionKey(keyTransaction, t.Position),
			codec.Writer{}.Text(t.Producers).Text(t.Topic).Int(t.PreparedAt).Int(t.CheckAt).Int(int64(t.Checks)).Uint(t.likeness).Bool(t.twinPublished))
		if t.contents != nil {
			s.unsaved.set(positionKey(keyPrepared, t.Position), t.contents)
			t.contents = nil
		}
	}
	clear(s.transactions.unsaved)
}

func (s *Store) loadTransactions() error {
	s.transactions = transactions{open: map[Position]*transaction{}, twins: map[uint64][]*transaction{}, unsaved: map[*transaction]struct{}{}}
	return kv.Scan(s.db, []byte{keyTransaction}, []byte{keyTransaction + 1}, func(key, value []byte) error {
		r := codec.NewReader(value)
		t := Transaction{Producers: r.Text(), Topic: r.Text(), PreparedAt: r.Int(), CheckAt: r.Int(), Checks: int(r.Int())}
		t.Position = Position(binary.BigEndian.Uint64(key[1:]))
		s.transactions.add(&transaction{Transaction: t, likeness: r.Uint(), twinPublished: r.Bool()})
		return r.Err()
	})
}

// preparedContents returns bytes that must not be changed.
func (s *Store) preparedContents(position Position) (contents []byte, err error) {
	s.mu.RLock()
	if t := s.transactions.open[position]; t != nil {
		contents = t.contents
	}
	s.mu.RUnlock()
	if contents == nil {
		contents, err = kv.Get(s.db, positionKey(keyPrepared, position))
	}
	if contents == nil && err == nil {
		err = ErrNoMessage
	}
	return contents, err
}

// Transaction returns the transaction at a position, if it is undecided.
func (s *Store) Transaction(position Position) (Transaction, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if t := s.transactions.open[position]; t != nil {
		return t.Transaction, true
	}
	return Transaction{}, false
}

// Undecided counts the transactions that are.
func (s *Store) Undecided() int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return int64(len(s.transactions.open))
}

// DueTransactions returns up to limit of those whose check is due, in no order.
func (s *Store) DueTransactions(nowMillis int64, limit int) (due []Transaction) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	h := s.transactions.byCheck
	for next := []int{0}; len(next) > 0 && len(due) < limit; next = next[1:] {
		if i := next[0]; i < len(h) && h[i].CheckAt <= nowMillis {
			due, next = append(due, h[i].Transaction), append(next, 2*i+1, 2*i+2)
		}
	}
	return due
}

// checkHeap has the earliest check first.
type checkHeap []*transaction

func (h checkHeap) Len() int           { return len(h) }
func (h checkHeap) Less(i, j int) bool { return h[i].CheckAt < h[j].CheckAt }

func (h checkHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex, h[j].heapIndex = i, j
}

func (h *checkHeap) Push(x any) {
	t, _ := x.(*transaction)
	t.heapIndex, *h = len(*h), append(*h, t)
}

func (h *checkHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return t
}
