package remoting

import (
	"errors"
	"sync"

	"github.com/millrace/millrace/dataplane/transport"
)

// Peer is one connection of an Endpoint. Any goroutine may call its methods.
type Peer[S any] struct {
	transport.Conn
	// State belongs to the layer above, which also guards it.
	State S

	endpoint *Endpoint[S]
	done     chan struct{}

	mu         sync.Mutex
	lastOpaque int32
	calls      map[int32]*call // the response table
	asyncCalls int
	// oneWayCalls counts those made since the connection was last seen uncongested.
	oneWayCalls int
	closedErr   error
}

var frames = sync.Pool{New: func() any { return new([]byte) }}

// Done is closed when the connection is.
func (p *Peer[S]) Done() <-chan struct{} { return p.done }

// Reply sends a Success. BeginReply serves other results, and batches of replies.
func (p *Peer[S]) Reply(to Ticket, body []byte, fields ...Field) {
	p.reply(to, Success, "", body, fields)
}

// Fail answers with an error. An *Error chooses its result, a transport.Reason
// closes the connection instead, and anything else is a SystemError.
func (p *Peer[S]) Fail(to Ticket, err error) {
	if e, ok := errors.AsType[*Error](err); ok {
		p.reply(to, e.Result, e.Remark, nil, nil)
	} else if reason, ok := errors.AsType[transport.Reason](err); ok {
		p.Close(reason)
	} else {
		p.reply(to, SystemError, err.Error(), nil, nil)
	}
}

func (p *Peer[S]) reply(to Ticket, result Result, remark string, body []byte, fields Fields) {
	frame := frames.Get().(*[]byte)
	defer frames.Put(frame)
	e := BeginReply((*frame)[:0], to, result, remark)
	e.Fields(fields)
	*frame = e.End(body)
	p.Queue(*frame)
	p.Flush()
}
