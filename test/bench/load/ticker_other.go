//go:build !linux

package load

import "time"

type ticker struct{ *time.Ticker }

func newTicker(gap time.Duration) (*ticker, error) { return &ticker{time.NewTicker(gap)}, nil }

func (t *ticker) wait() error {
	<-t.C
	return nil
}

func (t *ticker) stop() { t.Stop() }
