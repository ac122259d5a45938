package remoting

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"runtime/debug"
	"sync"

	"github.com/millrace/millrace/dataplane/transport"
)

// CloseConnection, as Executor.WhenFull, is for requests whose callers take any
// error for an answer: an offset query, or a group's member list.
const CloseConnection Result = -1

// Executor describes the goroutines and the queue of one processor.
type Executor struct {
	// Workers is 1 by default, which keeps requests in arrival order.
	Workers int
	// PerConnection keeps each connection's requests in arrival order, by giving them all to
	// one worker. Each worker then has an equal part of QueueLength.
	PerConnection bool
	// QueueLength bounds the requests that wait. The default is 4,096.
	QueueLength int
	// QueueBytes bounds their total size. The default is 32 MiB.
	QueueBytes int
	// WhenFull answers a request that does not fit. The default is SystemBusy.
	WhenFull Result
}

type executor[S any] struct {
	queues  []chan task[S]
	seed    maphash.Seed
	refusal error
	// start waits for the first request, since a server gets few of the kinds that it knows.
	start   func()
	workers sync.WaitGroup
	// unfinished counts the tasks that wait or run.
	unfinished sync.WaitGroup

	mu        sync.Mutex
	freeBytes int
	closed    bool
}

type task[S any] struct {
	peer      *Peer[S]
	processor Processor[S]
	request   *Command
}

func startExecutor[S any](limits Executor) *executor[S] {
	x := &executor[S]{
		queues:    make([]chan task[S], 1),
		seed:      maphash.MakeSeed(),
		freeBytes: cmp.Or(limits.QueueBytes, 32<<20),
		refusal:   Errorf(cmp.Or(limits.WhenFull, SystemBusy), "too many requests of this kind are waiting; try again"),
	}
	if limits.WhenFull == CloseConnection {
		x.refusal = ReasonOverloaded
	}
	workers := cmp.Or(limits.Workers, 1)
	if limits.PerConnection {
		x.queues = make([]chan task[S], workers)
	}
	for i := range x.queues {
		x.queues[i] = make(chan task[S], cmp.Or(limits.QueueLength, 4096)/len(x.queues))
	}
	x.start = sync.OnceFunc(func() {
		for i := range workers {
			x.workers.Go(func() { x.work(x.queues[i%len(x.queues)]) })
		}
	})
	return x
}

// submit queues a copy of request, if there is room.
func (x *executor[S]) submit(peer *Peer[S], p Processor[S], request *Command) bool {
	size, queue := request.dataBytes(), x.queues[maphash.Comparable(x.seed, peer)%uint64(len(x.queues))]
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.closed || size > x.freeBytes || len(queue) == cap(queue) {
		return false
	}
	x.start()
	x.freeBytes -= size
	x.unfinished.Add(1)
	queue <- task[S]{peer, p, request.Clone()}
	return true
}

func (x *executor[S]) work(queue <-chan task[S]) {
	for t := range queue {
		x.mu.Lock()
		x.freeBytes += t.request.dataBytes()
		x.mu.Unlock()
		t.run()
		x.unfinished.Done()
	}
}

func (t task[S]) run() {
	defer func() {
		if p := recover(); p != nil {
			t.peer.endpoint.env.Log.Error(fmt.Errorf("%v", p), "A processor panicked", "code", t.request.Code, "stack", string(debug.Stack()))
			t.peer.Close(transport.ReasonPanic)
		}
	}()
	t.peer.finish(t.request, t.processor(t.peer, t.request))
}

func (x *executor[S]) close() {
	x.mu.Lock()
	if !x.closed {
		x.closed = true
		for _, queue := range x.queues {
			close(queue)
		}
	}
	x.mu.Unlock()
	x.workers.Wait()
}
