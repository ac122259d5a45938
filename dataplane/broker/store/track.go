package store

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/millrace/millrace/dataplane/codec"
)

// Members of a group that share out queues among themselves can only do so with those who
// subscribe alike: their cohort. Each cohort reads all the queues of its topics, in a track of its
// own. A track passes a message that its filter chooses only once the group has consumed it, so
// tracks can skip each other's messages, and none is lost or repeated when cohorts come and go.
//
// The subscription's own cursors are those of its slowest holding track, so that lag
// need not know of tracks. If anything else moves one, the holding tracks follow.
const (
	// MaxCohorts is for one group on one topic. Those that have gone give way.
	MaxCohorts = 256
	// absenceMillis is how long a cohort without members goes on holding its group's cursors.
	absenceMillis = 10 * 60_000
	// foundingMillis is how long after a group's first cohort others count as having started with it.
	foundingMillis = 5 * 60_000
	// attendMillis is how stale a track's last sighting may get.
	attendMillis = 60_000
)

// ErrTooManyCohorts refuses one more.
var ErrTooManyCohorts = fmt.Errorf("the group's members have %d different subscriptions with one topic, which is the limit", MaxCohorts)

// CohortID is a hash of all of a member's subscriptions. 0 stands for none.
type CohortID uint64

// Attend says that a cohort has a member now. The group must be subscribed.
type Attend struct {
	Topic, Group string
	Cohort       CohortID
	Filter       Filter
	Start        Start
	// Origin is set for a topic of retries. It is the property that names a copy's first topic.
	Origin string
	// Present are the group's other cohorts that have members.
	Present []CohortID
	// ForgetBefore ends the tracks that were last seen before it.
	ForgetBefore int64
}

func (Attend) kind() recordKind { return kindAttend }

func (a Attend) encode(w codec.Writer) codec.Writer {
	w = a.Filter.Encode(w.Text(a.Topic).Text(a.Group).Uint(uint64(a.Cohort))).Uint(uint64(a.Start)).Text(a.Origin).Int(a.ForgetBefore)
	for _, cohort := range a.Present {
		w = w.Uint(uint64(cohort))
	}
	return w
}

func decodeAttend(r *codec.Reader) Attend {
	a := Attend{Topic: r.Text(), Group: r.Text(), Cohort: CohortID(r.Uint()), Filter: DecodeFilter(r), Start: Start(r.Uint()), Origin: r.Text(), ForgetBefore: r.Int()}
	for r.More() {
		a.Present = append(a.Present, CohortID(r.Uint()))
	}
	return a
}

func (a Attend) has(t *track) bool {
	return t.cohort == a.Cohort || slices.Contains(a.Present, t.cohort)
}

type track struct {
	cohort        CohortID
	filter        Filter
	origin        string
	since, seenAt int64
	holding       bool
	// marks may be shorter than the topic's queues.
	marks []mark
}

// mark is a track's place in a queue. Once it is committed, the group has consumed all that the
// track chooses in [from, Offset). Below high the track has been sent back on purpose, and skips nothing.
type mark struct {
	Cursor
	from, high Offset
}

func (m mark) movedTo(c Cursor) mark {
	return mark{Cursor: c, from: min(m.from, c.Offset), high: max(m.high, c.Offset)}
}

func (m mark) passed(offset Offset) bool { return m.Committed && m.from <= offset && offset < m.Offset }

func (t *track) mark(queue int) mark {
	if queue < 0 || queue >= len(t.marks) {
		return mark{}
	}
	return t.marks[queue]
}

func (t *track) move(queue int, to Cursor) {
	t.marks = append(t.marks, make([]mark, max(queue+1-len(t.marks), 0))...)
	t.marks[queue] = t.marks[queue].movedTo(to)
}

// covers is false for retries, which tracks choose by their first topics.
func (t *track) covers(other *track) bool { return t.origin == "" && t.filter.Covers(other.filter) }

// track may be asked of a nil subscription.
func (sub *subscription) track(cohort CohortID) *track {
	if sub != nil {
		if i := slices.IndexFunc(sub.tracks, func(t *track) bool { return t.cohort == cohort }); i >= 0 {
			return sub.tracks[i]
		}
	}
	return nil
}

// apart reports whether two cohorts are known to have no tag in common.
func (sub *subscription) apart(a, b CohortID) bool {
	one, other := sub.track(a), sub.track(b)
	return one != nil && other != nil && one.apart(other)
}

func (t *track) apart(other *track) bool {
	return len(t.filter.tags) > 0 && len(other.filter.tags) > 0 && !slices.ContainsFunc(t.filter.tags, other.filter.Names)
}

func (sub *subscription) slowest(queue int) (slowest Cursor) {
	first := true
	for _, t := range sub.tracks {
		if c := t.mark(queue).Cursor; t.holding && (first || c.Offset < slowest.Offset || c.Offset == slowest.Offset && !c.Committed) {
			slowest, first = c, false
		}
	}
	return slowest
}

// follow moves the holding tracks to the subscription's cursor, if something else has moved that.
func (sub *subscription) follow(queue int) {
	if c := sub.cursor(queue); c != sub.slowest(queue) {
		for _, t := range sub.tracks {
			if t.holding {
				t.move(queue, c)
			}
		}
	}
}

func (sub *subscription) commit(cohort CohortID, queue int, offset Offset, stamp int64) {
	switch t := sub.track(cohort); {
	case t != nil && len(sub.tracks) > 1:
		sub.follow(queue)
		t.move(queue, Cursor{Offset: offset, Committed: true})
		sub.setCursor(queue, offset)
		sub.cursors[queue] = sub.slowest(queue)
	case sub.recentTracks(stamp) > 1:
		// It may be any cohort's, and will come again after its sender's heartbeat.
	default:
		sub.setCursor(queue, offset)
	}
}

func (sub *subscription) recentTracks(now int64) (count int) {
	for _, t := range sub.tracks {
		if t.holding || now-t.seenAt < absenceMillis {
			count++
		}
	}
	return count
}

// pops reports whether the members that attend consume by lease, which shares messages out by itself.
// A book alone does not tell, since it outlasts a return to offsets.
func (s *Store) pops(sub *subscription) bool {
	return sub.book != nil && s.admin.groups[sub.Group].Settings.Leases(sub.Topic)
}

func (s *Store) applyAttend(a Attend, stamp int64) error {
	sub := s.subscriptions[a.Topic][a.Group]
	if sub == nil || s.pops(sub) {
		return nil
	}
	s.unsaved.subscriptions[sub] = struct{}{}
	sub.followAll()
	sub.tracks = slices.DeleteFunc(sub.tracks, func(t *track) bool { return !t.holding && !a.has(t) && t.seenAt < a.ForgetBefore })
	isNew := sub.track(a.Cohort) == nil
	if isNew {
		if err := s.openTrack(sub, a, stamp); err != nil {
			return err
		}
	}
	for _, t := range sub.tracks {
		covered := func(by *track) bool { return a.has(by) && by.covers(t) }
		switch {
		case a.has(t):
			t.holding, t.seenAt = true, stamp
		// A track that stops holding keeps its marks, so its cohort loses nothing when it returns.
		case t.holding && (isNew || stamp-t.seenAt > absenceMillis || slices.ContainsFunc(sub.tracks, covered)):
			t.holding, t.seenAt = false, stamp
		}
	}
	sub.settle()
	s.shareCohorts(sub)
	return nil
}

func (sub *subscription) followAll() {
	for queue := range sub.cursors {
		sub.follow(queue)
	}
}

// settle ends a change to the tracks that began with followAll.
func (sub *subscription) settle() {
	for queue, c := range sub.cursors {
		if !c.Reset {
			sub.cursors[queue] = sub.slowest(queue)
		}
	}
}

// openTrack starts a new cohort where the group is, so that a change of subscription replays nothing.
// One that starts together with the group must not miss what the first to start has filtered out,
// nor one that may be an absent cohort in a new form what that is owed.
func (s *Store) openTrack(sub *subscription, a Attend, stamp int64) error {
	if len(sub.tracks) >= MaxCohorts {
		gone := slices.DeleteFunc(slices.Clone(sub.tracks), a.has)
		if len(gone) == 0 {
			return ErrTooManyCohorts
		}
		oldest := slices.MinFunc(gone, func(a, b *track) int { return cmp.Compare(a.seenAt, b.seenAt) })
		sub.tracks = slices.DeleteFunc(sub.tracks, func(t *track) bool { return t == oldest })
	}
	founding := slices.ContainsFunc(sub.tracks, a.has) && stamp-sub.tracks[0].since < foundingMillis
	t := &track{cohort: a.Cohort, filter: a.Filter, origin: a.Origin, since: stamp}
	for i, c := range sub.cursors {
		q, err := s.queue(QueueName{Topic: a.Topic, Queue: i})
		if founding && err == nil && (a.Start == StartEarliest || a.Start != StartChosen && s.latest(q) == 0) {
			c.Offset = 0
		}
		for _, absent := range sub.tracks {
			if !absent.holding && !c.Reset && !t.apart(absent) {
				c.Offset = min(c.Offset, s.owedTo(sub, absent, i))
			}
		}
		t.marks = append(t.marks, mark{Cursor: c, from: c.Offset})
	}
	sub.tracks = append(sub.tracks, t)
	return nil
}

// Attended reports whether a would tell the store nothing new.
func (s *Store) Attended(a Attend, nowMillis int64) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	sub := s.subscriptions[a.Topic][a.Group]
	if sub != nil && s.pops(sub) {
		return true
	}
	own := sub.track(a.Cohort)
	return own != nil && (len(sub.tracks) == 1 ||
		nowMillis-own.seenAt < attendMillis && !slices.ContainsFunc(sub.tracks, func(t *track) bool { return t.holding != a.has(t) }))
}

func (sub *subscription) encodeTracks(w codec.Writer) codec.Writer {
	w = w.Uint(uint64(len(sub.tracks)))
	for _, t := range sub.tracks {
		w = t.filter.Encode(w.Uint(uint64(t.cohort))).Text(t.origin).Int(t.since).Int(t.seenAt).Bool(t.holding).Uint(uint64(len(t.marks)))
		for _, m := range t.marks {
			w = w.Int(int64(m.Offset)).Bool(m.Committed).Bool(m.Reset).Int(int64(m.from)).Int(int64(m.high))
		}
	}
	return w
}

func decodeTracks(r *codec.Reader) (tracks []*track) {
	for count := r.Uint(); count > 0 && r.Err() == nil; count-- {
		t := &track{cohort: CohortID(r.Uint()), filter: DecodeFilter(r), origin: r.Text(), since: r.Int(), seenAt: r.Int(), holding: r.Bool()}
		for marks := r.Uint(); marks > 0 && r.Err() == nil; marks-- {
			t.marks = append(t.marks, mark{Cursor: Cursor{Offset: Offset(r.Int()), Committed: r.Bool(), Reset: r.Bool()}, from: Offset(r.Int()), high: Offset(r.Int())})
		}
		tracks = append(tracks, t)
	}
	return tracks
}
