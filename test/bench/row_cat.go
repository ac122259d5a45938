package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/millrace/millrace/test/bench/catload"
	"github.com/millrace/millrace/test/internal/server"
)

const (
	loopRate    figure = "The loop's, a second"
	shareOfLoop figure = "Share of the loop"
	diskShare   figure = "Traces on disk over wire size"
	wireRate    figure = "MB a second"
)

var usualSite = catload.Site{Domains: 20, Machines: 5, Names: 200, Shape: catload.Request}

var catRow = func() row {
	work := &trees{site: usualSite}
	return row{
		name: "cat", title: "CAT trees of 10 nodes from 100 machines in 20 domains, until they are in the reports",
		// One server takes all rounds, so that they include its saves.
		contenders: []contender{{peer: millrace, prepare: work.warm(5), run: work.runBesideLoop, cold: true}},
		targets:    []target{{Figure: shareOfLoop, AtLeast: 0.4}, {Figure: diskShare, AtMost: 1.0 / 3}, {Figure: peakMemory, AtMost: 256}},
	}
}()

var catWideRow = func() row {
	r := row{name: "cat-wide", title: "Other CAT frames and other sites"}
	add := func(name string, change func(*catload.Site)) {
		work := &trees{site: usualSite}
		change(&work.site)
		r.contenders = append(r.contenders, contender{name: name, peer: millrace, once: true, cold: true, prepare: work.warm(10), run: work.runFor(10)})
	}
	add("text", func(s *catload.Site) { s.Shape = catload.Text })
	add("metrics", func(s *catload.Site) { s.Shape = catload.Metrics })
	add("heartbeats", func(s *catload.Site) { s.Shape = catload.Heartbeat })
	add("1-node", func(s *catload.Site) { s.Shape = catload.Tiny })
	add("1801-nodes", func(s *catload.Site) { s.Shape = catload.Huge })
	add("1-domain", func(s *catload.Site) { s.Domains = 1 })
	large := &trees{site: usualSite}
	large.site.Domains = 200
	r.contenders = append(r.contenders, contender{name: "200-domains", peer: millrace, once: true, cold: true, prepare: large.warm(2), run: large.runFor(4)})
	return r
}()

// trees is the work of sending a site's traffic. It keeps its connections from turn to turn on one server.
type trees struct {
	site   catload.Site
	on     *instance
	sender *catload.Sender
	began  time.Time
	// These add up the measured rounds.
	frames, seconds float64
	rounds          int
}

func (w *trees) connect(ctx context.Context, in *instance) (err error) {
	if w.on == in {
		return nil
	}
	*w = trees{site: w.site, on: in, began: time.Now()}
	sender, err := catload.Dial(ctx, in.host+server.CATPort, w.site)
	if w.sender = sender; err == nil {
		in.cleanUps = append(in.cleanUps, func() { _ = sender.Close() })
	}
	return err
}

// runFor returns a run that lasts a part of the usual duration.
func (w *trees) runFor(part int) func(context.Context, *turn) (sample, error) {
	return func(ctx context.Context, t *turn) (sample, error) {
		t.duration /= time.Duration(part)
		return w.run(ctx, t)
	}
}

// warm is like runFor, for a prepare. A new server saves a few times before it gives the counts more memory.
func (w *trees) warm(part int) func(context.Context, *turn) error {
	return func(ctx context.Context, t *turn) error {
		_, err := w.runFor(part)(ctx, t)
		return err
	}
}

// run sends no further ahead of the analyzers than keeps them busy, so the time is that of both.
func (w *trees) run(ctx context.Context, t *turn) (sample, error) {
	const stepBytes, aheadBytes = 8 << 20, 32 << 20
	if err := w.connect(ctx, t.instance); err != nil {
		return sample{}, err
	}
	s := w.sender
	frames, bytes := s.Frames, s.Bytes
	measured, err := t.timed(func() (int64, error) {
		for end := time.Now().Add(t.duration); ctx.Err() == nil; {
			behind, err := w.behind()
			more := s.Bytes == bytes || time.Now().Before(end) && s.Bytes-bytes < t.volumeBytes
			switch {
			case err != nil || !more && behind == 0:
				return s.Frames - frames, err
			case time.Since(end) > time.Minute:
				return 0, fmt.Errorf("%d frames are still not counted", behind)
			case more && behind*(s.Bytes/max(s.Frames, 1)) < aheadBytes:
				if err := s.Send(stepBytes); err != nil {
					return 0, err
				}
			default:
				time.Sleep(20 * time.Millisecond)
			}
		}
		return 0, ctx.Err()
	})
	if err != nil {
		return sample{}, err
	}
	measured.Figures[wireRate] = measured.Figures[rate] * float64(s.Bytes-bytes) / float64(s.Frames-frames) / 1e6
	return measured, w.check()
}

func (w *trees) runBesideLoop(ctx context.Context, t *turn) (sample, error) {
	perSecond, err := catload.TimeLoop(w.site, t.duration/20)
	if err != nil {
		return sample{}, err
	}
	before := w.sender.Frames
	t.duration = t.duration * 3 / 4
	s, err := w.run(ctx, t)
	if err != nil {
		return sample{}, err
	}
	stored, err := traceBytes(t.millrace.DataDir)
	s.Figures[loopRate], s.Figures[shareOfLoop] = perSecond, s.Figures[rate]/perSecond
	s.Figures[diskShare] = float64(stored) / float64(w.sender.Bytes)

	frames := float64(w.sender.Frames - before)
	w.frames, w.seconds = w.frames+frames, w.seconds+frames/s.Figures[rate]
	if w.rounds++; w.rounds == t.rounds {
		s.Note = fmt.Sprintf("Not every round has a save. All together had %s trees a second, of %d bytes.",
			humanize.Comma(int64(w.frames/w.seconds)), w.sender.Bytes/w.sender.Frames)
	}
	return s, err
}

// behind returns how many of the frames that were sent have yet to be counted.
func (w *trees) behind() (int64, error) {
	var status struct {
		Monitor struct {
			Trees struct {
				Counted int64
				Refused map[string]int64
			}
		}
	}
	err := w.on.millrace.API().JSON("/api/v1/status", &status)
	if trees := status.Monitor.Trees; len(trees.Refused) > 0 || trees.Counted > w.sender.Frames {
		err = fmt.Errorf("of %d frames, %d were counted, and these refused: %v", w.sender.Frames, trees.Counted, trees.Refused)
	}
	return w.sender.Frames - status.Monitor.Trees.Counted, err
}

// check compares the reports of up to 20 domains with what was sent, and looks for a trace of each.
func (w *trees) check() error {
	api := w.on.millrace.API()
	for n := 0; n < w.site.Domains; n += max(w.site.Domains/20, 1) {
		domain, tally := w.sender.Tally(n)
		for analyzer, sent := range tally {
			rows, err := api.Report(analyzer, domain, w.began)
			var counted int64
			for _, row := range rows {
				counted += row.Count
			}
			if err != nil || counted != sent {
				return errors.Join(err, fmt.Errorf("the %s report of %s adds up to %d, not %d", analyzer, domain, counted, sent))
			}
		}
		if id := w.sender.LastID(n); id != "" {
			var trace server.Trace
			if err := api.JSON("/api/v1/traces/"+url.PathEscape(id), &trace); err != nil || len(trace.Trees) != 1 {
				return errors.Join(err, fmt.Errorf("%d trees have the id %s", len(trace.Trees), id))
			}
		}
	}
	return nil
}

// traceBytes returns the size of the monitor's log, its unfilled end included, and of the index.
func traceBytes(dataDir string) (total int64, err error) {
	for _, dir := range []string{"log", "index"} {
		path := filepath.Join(dataDir, "monitor", dir)
		_, missing := os.Stat(path)
		size, sumErr := sumFiles(path, allocatedBytes)
		total, err = total+size, errors.Join(err, missing, sumErr)
	}
	return total, err
}
