// Package monitor logs the frames of CAT clients and derives reports from the log:
//
//	Append > intake > writer > wal > cursor > analysis > tasks > store > Report
//
// Three goroutines do the work. The writer compresses blocks of frames into the
// log and keeps it within its room. The cursor reads what has been synced, and
// has tasks count it in memory. The keeper saves those counts together with the log position
// that they include, and only what it has flushed may be trimmed from the log. So
// after a crash, replaying from the saved position counts each tree exactly once.
package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/monitor/tree"
	"github.com/millrace/millrace/dataplane/wal"
	"github.com/millrace/millrace/dataplane/web/api"
)

// Errors of a monitor that takes no more trees.
var (
	ErrClosed  = errors.New("the monitor is stopping")
	ErrLeaving = errors.New("the monitor is leaving its set")
)

// Options configures a Monitor. They may differ from one Open to the next.
type Options struct {
	// Decode reads the frames given to Append.
	Decode tree.Decoder
	// Period and Retention must have passed config.Config.Validate.
	Period    config.Period
	Retention config.MonitorRetention
	// ExcludeDomains are patterns whose trees are counted as refused.
	ExcludeDomains []string
	Analysis       config.Analysis
	// MaxBytes bounds the monitor's files. Zero leaves the volume as the bound.
	MaxBytes int64
	// KeepFreeBytes is how much of the volume the monitor leaves to others.
	KeepFreeBytes int64
	// Leaving keeps the data of a monitor that has handed over. Otherwise that starts empty.
	Leaving bool

	// syncEvery lets tests hurry the writer.
	syncEvery time.Duration
}

// Monitor is an open monitor. Any goroutine may call its methods.
type Monitor struct {
	env      env.Env
	log      *wal.Log
	store    *store
	intake   *intake
	room     *room
	traces   *traces
	analysis *analysis
	settings atomic.Pointer[settings]
	metrics  *metrics

	// How far the log has been synced, counted in memory, and flushed as reports.
	synced, analyzed, flushed mark
	// hurry asks the keeper for a round ahead of time.
	hurry   chan struct{}
	queries chan struct{} // a slot for each running query

	share     Share
	departure atomic.Int32
	chores    chan chore
	estate    sync.Mutex // held while a share comes, or this one departs; taken before keeping
	attempts  map[Share]*attempt

	keeping sync.Mutex // held for a round
	expiry  int64      // the moment before which reports are deleted

	// ctx ends with Close or with the first fatal error, which is its cause.
	ctx       context.Context
	stop      context.CancelCauseFunc
	failed    chan error
	workers   sync.WaitGroup
	closeOnce func() error
}

// Open opens the monitor in dir, or starts one; the caller has locked dir. It takes
// frames at once, and replays what the saved reports lack in the background.
func Open(e env.Env, dir string, o Options) (*Monitor, error) {
	if o.MaxBytes != 0 && o.MaxBytes < minBudgetBytes {
		return nil, fmt.Errorf("the monitor's maxDisk is %d bytes, but must be at least %d", o.MaxBytes, minBudgetBytes)
	}
	departed, err := loadDeparture(e, dir, o.Leaving)
	if err != nil {
		return nil, err
	}
	m := &Monitor{
		env:     e,
		hurry:   make(chan struct{}, 1),
		queries: make(chan struct{}, maxQueries),
		failed:  make(chan error, 1),
		metrics: newMetrics(e.Metrics),

		share: departed.Share, chores: make(chan chore), attempts: map[Share]*attempt{},
	}
	logDir, reportsDir := Dirs(e, dir)
	if m.store, err = openStore(e, reportsDir, m.metrics.overflows.WithLabelValues("rows")); err != nil {
		return nil, err
	}
	m.room = newRoom(m, dir, o)
	if m.log, err = wal.Open(e, logDir, wal.Options{SegmentBytes: m.room.segmentBytes, Synced: m.metrics.syncSeconds.Observe}); err != nil {
		return nil, errors.Join(err, m.store.close())
	}
	if m.traces, err = openTraces(m, e.FS.PathJoin(dir, indexDir), o.Decode); err == nil {
		err = m.resume(o)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", dir, err), m.log.Close(), m.store.close())
	}
	m.intake = newIntake(e.Clock, m.metrics.pushBacks)
	if m.departure.Store(int32(departed.Stage)); departed.Stage != Staying {
		m.intake.close(ErrLeaving)
	}
	m.metrics.watch(m.Status)

	m.ctx, m.stop = context.WithCancelCause(context.Background())
	m.closeOnce = sync.OnceValue(m.close)
	m.start((&writer{m: m, syncEvery: cmp.Or(o.syncEvery, syncEvery)}).run)
	m.start(m.follow)
	ticker := e.Clock.NewTicker(saveEvery)
	m.start(func() error { return m.keep(ticker) })
	return m, nil
}

// resume takes up the saved state.
func (m *Monitor) resume(o Options) error {
	saved, err := m.store.loadState()
	if err != nil {
		return err
	}
	if err := m.store.dropUnfinished(saved.Position); err != nil {
		return err
	}
	saved.Position = cmp.Or(saved.Position, m.log.Start())
	if saved.Position < m.log.Start() || saved.Position > m.log.End() {
		return fmt.Errorf("the reports continue in segment %08x of the log, at a place that it does not hold", saved.Position.Segment())
	}
	if m.expiry, err = deletedBefore(m.store.db); err != nil {
		return err
	}
	m.analysis = newAnalysis(m, saved, o.Decode)
	if err := m.analysis.configure(config.Monitor{Period: o.Period, Retention: o.Retention, ExcludeDomains: o.ExcludeDomains, Analysis: o.Analysis}); err != nil {
		return err
	}
	m.synced.advance(m.log.End())
	m.analyzed.advance(saved.Position)
	m.flushed.advance(saved.Position)
	return nil
}

func (m *Monitor) start(work func() error) {
	m.workers.Go(func() {
		if err := work(); err != nil {
			m.fail(err)
		}
	})
}

func (m *Monitor) fail(err error) {
	m.intake.close(err)
	m.stop(err)
	select {
	case m.failed <- err:
	default:
	}
}

// Append logs one frame with the time of its arrival, and keeps no reference to it.
// It blocks while the disk is behind, and fails only once the monitor has stopped.
func (m *Monitor) Append(frame []byte) error { return m.intake.append(frame) }

// Refuse accounts for a frame that could not be given to Append.
func (m *Monitor) Refuse(reason Reason) { m.intake.refuse(reason) }

// Failed delivers the disk error that has stopped the monitor, if one does.
func (m *Monitor) Failed() <-chan error { return m.failed }

// Status describes the monitor without waiting for the disk.
func (m *Monitor) Status() api.MonitorStatus {
	periods, now := m.periods(), m.env.Clock.Now().UnixMilli()
	current, oldestOpen := periods.locate(now).period, periods.locate(now-periods.policy.Grace.Milliseconds()).period
	return api.MonitorStatus{
		SealedStart: utc(periods.locate(oldestOpen.start - 1).period.start),
		PeriodStart: utc(current.start),
		PeriodEnd:   utc(current.end),
		LagBytes:    m.log.BytesFrom(m.analyzed.get()),
		Trees:       *m.analysis.published.Load(),
		Disk:        *m.room.published.Load(),
		Traces:      *m.room.kept.Load(),
	}
}

// Close makes every appended frame durable, saves the reports and closes the files.
func (m *Monitor) Close() error { return m.closeOnce() }

func (m *Monitor) close() error {
	m.intake.close(ErrClosed)
	m.stop(ErrClosed)
	m.workers.Wait()
	m.keeping.Lock() // against Freeze
	defer m.keeping.Unlock()
	m.traces.close()
	for range maxQueries {
		m.queries <- struct{}{}
	}
	err := context.Cause(m.ctx)
	if errors.Is(err, ErrClosed) {
		err = m.lastCheckpoint()
	}
	select {
	case failure := <-m.failed: // in the writer's last commit, if nobody has taken it
		err = cmp.Or(err, failure)
	default:
	}
	return errors.Join(err, m.log.Close(), m.store.close())
}
