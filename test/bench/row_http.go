package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// httpRunShare divides -duration, for a contender that sends.
const httpRunShare = 8

var httpRow = row{
	name: "http", title: "Sending, and pulling with an ack, over HTTP",
	contenders: []contender{
		httpWork{bodyBytes: 1024, callers: 1}.sending("send-singly"),
		httpWork{bodyBytes: 1024, callers: 64}.sending("send"),
		httpWork{bodyBytes: 4 << 20, callers: 4}.sending("send-4m"),
		httpWork{bodyBytes: 1024, callers: 1}.pulling("pull-singly", 1, 2_000),
		httpWork{bodyBytes: 1024, callers: 4}.pulling("pull", 1000, 60_000),
		httpWork{bodyBytes: 4 << 20, callers: 4}.pulling("pull-4m", 1, 60),
	},
}

type httpWork struct{ bodyBytes, callers int }

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 128, WriteBufferSize: 64 << 10}}

// post decodes the answer, unless that is nil.
func (in *instance) post(ctx context.Context, path string, body []byte, answer any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, in.millrace.API().URL+"/api/v1/"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("%s: %s: %s", path, response.Status, text)
	case answer == nil:
		return nil
	}
	return json.Unmarshal(text, answer)
}

// inParallel has each caller repeat a step until that has handled nothing, and returns the total.
func inParallel(callers int, step func() (handled int, err error)) (int64, error) {
	var total atomic.Int64
	var all errgroup.Group
	for range callers {
		all.Go(func() error {
			for {
				handled, err := step()
				if total.Add(int64(handled)); handled == 0 || err != nil {
					return err
				}
			}
		})
	}
	err := all.Wait()
	return total.Load(), err
}

// events returns text like that which applications send: JSON, some of it not ASCII, with a line for each event.
func events(size int) []byte {
	var text []byte
	for len(text) < size {
		text = fmt.Appendf(text, `{"order":"%016x","customer":%d,"city":%q,"cents":%d,"state":"paid"}`+"\n",
			rand.Uint64(), rand.N(1_000_000), []string{"Lisbon", "杭州", "Zürich"}[rand.N(3)], rand.N(100_000))
	}
	text = text[:bytes.LastIndexByte(text[:size], '\n')+1]
	return append(text, bytes.Repeat([]byte("\n"), size-len(text))...)
}

func (w httpWork) sending(name string) contender {
	return contender{name: name, peer: millrace, once: true, cold: true, run: func(ctx context.Context, t *turn) (sample, error) {
		body, until := events(w.bodyBytes), time.Now().Add(t.duration/httpRunShare)
		return t.timed(func() (int64, error) {
			sent, err := inParallel(w.callers, func() (int, error) {
				if time.Now().After(until) {
					return 0, nil
				}
				return 1, t.post(ctx, "topics/"+t.topic+"/send", body, nil)
			})
			if err != nil {
				return 0, err
			}
			stored, err := messagesOn(t.millrace)
			if err == nil && stored != sent {
				err = fmt.Errorf("%d were confirmed, and %d are stored", sent, stored)
			}
			return sent, err
		})
	}}
}

// pulling drains a backlog, so many at a time.
func (w httpWork) pulling(name string, atOnce int, backlog int64) contender {
	return contender{name: name, peer: millrace, once: true, cold: true, run: func(ctx context.Context, t *turn) (sample, error) {
		body, topic := events(w.bodyBytes), "topics/"+t.topic
		var left atomic.Int64
		left.Store(t.scaled(backlog))
		sent, err := inParallel(min(128, 16<<20/w.bodyBytes), func() (int, error) {
			if left.Add(-1) < 0 {
				return 0, nil
			}
			return 1, t.post(ctx, topic+"/send", body, nil)
		})
		if err != nil {
			return sample{}, err
		}
		return t.timed(func() (int64, error) {
			acked, err := inParallel(w.callers, func() (int, error) { return t.pullAndAck(ctx, topic, atOnce, string(body)) })
			if err == nil && acked != sent {
				err = fmt.Errorf("%d were sent, and %d acknowledged", sent, acked)
			}
			return acked, err
		})
	}}
}

func (in *instance) pullAndAck(ctx context.Context, topic string, atOnce int, want string) (acked int, err error) {
	var pulled struct {
		Messages []struct{ Receipt, Body string }
	}
	if err := in.post(ctx, fmt.Sprintf("%s/pull?group=g&hold=1h&max=%d", topic, atOnce), nil, &pulled); err != nil || len(pulled.Messages) == 0 {
		return 0, err
	}
	var ack struct {
		Receipts []string `json:"receipts"`
	}
	for _, m := range pulled.Messages {
		if ack.Receipts = append(ack.Receipts, m.Receipt); m.Body != want {
			return 0, fmt.Errorf("the body of %s is not what was sent", m.Receipt)
		}
	}
	request, err := json.Marshal(ack)
	if err != nil {
		return 0, err
	}
	var done struct{ Messages int }
	err = in.post(ctx, topic+"/ack?group=g", request, &done)
	return done.Messages, err
}
