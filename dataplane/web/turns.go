package web

import "context"

// largeAnswerBytes of memory make an answer keep its turn while it is sent.
const largeAnswerBytes = 1 << 20

// turns bound the answers of one kind that are in memory. The monitor bounds only
// those that it is building, and a built one stays for as long as its caller reads.
type turns chan struct{}

// take waits for a turn, and has build make the answer and estimate its size. A large
// one keeps the turn until ctx, which must be its request's, ends.
func (t turns) take(ctx context.Context, build func() (bytes int, err error)) error {
	select {
	case t <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	var bytes int
	defer func() {
		if bytes < largeAnswerBytes {
			<-t
		} else {
			context.AfterFunc(ctx, func() { <-t })
		}
	}()
	bytes, err := build()
	return err
}
