package cluster

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// logInterval spaces out the lines about a failure whose text keeps changing.
const logInterval = 5 * time.Second

// The sources of trouble, besides seeds.
const (
	ownEntry  = "the group's own entry"
	passingOn = "passing on delayed messages and dead letters"
	importing = "importing the catalogue"
)

// trouble is the last failure of a step that is repeated.
type trouble struct {
	text, logged string
	loggedAt     time.Time
}

// note remembers the outcome of a step, and logs a failure that is new.
func (t *term) note(source string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil || t.ctx.Err() != nil {
		delete(t.troubles, source)
		return
	}
	tr := t.troubles[source]
	if tr.text = err.Error(); tr.text != tr.logged && t.env.Clock.Since(tr.loggedAt) >= logInterval {
		tr.logged, tr.loggedAt = tr.text, t.env.Clock.Now()
		t.env.Log.Error(err, "Trouble in the cluster; trying again", "with", source)
	}
	t.troubles[source] = tr
}

// ownProblem leaves out seeds once the group has found its cluster without them.
func (t *term) ownProblem(needsSeeds bool) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var problems []string
	for _, source := range slices.Sorted(maps.Keys(t.troubles)) {
		switch {
		case source == ownEntry:
			problems = append(problems, t.troubles[source].text)
		case source == importing, needsSeeds && source != passingOn:
			problems = append(problems, source+": "+t.troubles[source].text)
		}
	}
	return strings.Join(problems, "; ")
}
