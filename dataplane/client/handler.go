package client

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"
)

// Handler does the work for one message. Returning nil acknowledges it. After an error
// or a panic it is delivered again later, to any member of the group.
//
// ctx ends if the message is no longer this consumer's. Its cause is then ErrLeaseLost or ErrStopped.
// During a stop, a handler may itself return ErrStopped to give its message back without a failure.
type Handler func(ctx context.Context, d *Delivery) error

// Why a handler's context ends.
var (
	ErrLeaseLost = errors.New("the lease has run out, and the message has passed to another consumer")
	ErrStopped   = errors.New("the consumer is stopping")
)

// PanicError is a handler's panic.
type PanicError struct {
	Value any
	Stack []byte
}

func (e *PanicError) Error() string {
	return fmt.Sprintf("the handler panicked: %v\n%s", e.Value, e.Stack)
}

// RetryAfter returns err such that, coming from a handler, it chooses the wait before the next delivery.
func RetryAfter(wait time.Duration, err error) error { return &postponedError{wait, err} }

type postponedError struct {
	wait  time.Duration
	cause error
}

func (e *postponedError) Error() string { return fmt.Sprintf("%v; retry after %s", e.cause, e.wait) }
func (e *postponedError) Unwrap() error { return e.cause }

// doubling is the default back-off. Its 16 waits take about five hours.
func doubling(failures int) time.Duration { return min(time.Second<<min(failures-1, 12), time.Hour) }

// recovering turns a panic in h into an error.
func recovering(h Handler) Handler {
	return func(ctx context.Context, d *Delivery) (err error) {
		defer func() {
			if value := recover(); value != nil {
				err = &PanicError{Value: value, Stack: debug.Stack()}
			}
		}()
		return h(ctx, d)
	}
}
