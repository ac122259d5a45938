package analyzer

import "github.com/millrace/millrace/dataplane/monitor/field"

// Others stands for whatever is past a limit.
const Others = "OTHERS"

var others = []byte(Others)

// The limits of one merged report.
const (
	MaxTypes = 500
	// MaxNames and MaxNamesPerType count a name once for each of its peers.
	MaxNames        = 10_000
	MaxNamesPerType = 5_000
	MaxMachines     = 2_000
	// MaxCells bounds the rows that names are split into, by machine and detail.
	MaxCells = 30_000
	// MaxStatuses bounds the labels of a row, and maxLabels those of all rows.
	MaxStatuses = 100
	maxLabels   = 100_000
)

// admission hands out a report's room in order of arrival. Others takes none, so
// merging a report that is already within the limits changes nothing.
type admission struct {
	view View
	// The first MaxTypes keys cannot meet a limit, and most reports have no more. They are only
	// noted in early, and the maps are made for the next.
	early                  []byte
	asked                  int
	namesByType            map[string]int
	names, machines, cells set
	key                    []byte
}

type set map[string]struct{}

// take reports whether the set has a key, or has room for it and now has it.
func (s set) take(key []byte, limit int) bool {
	_, has := s[string(key)]
	if !has && len(s) < limit {
		s[string(key)], has = struct{}{}, true
	}
	return has
}

func newAdmission(view View) *admission { return &admission{view: view} }

// admit changes a key to the one to count under, and reports whether it found room as it was.
func (a *admission) admit(k *Key) bool {
	a.view.project(k)
	if a.asked++; a.asked <= MaxTypes {
		a.early = k.encode(a.early)
		return true
	}
	if a.names == nil {
		a.admitEarly()
	}
	named, split := a.admitName(k), a.admitCell(k)
	return named && split
}

func (a *admission) admitEarly() {
	a.namesByType, a.names, a.machines, a.cells = map[string]int{}, set{}, set{}, set{}
	var k Key
	for r := field.NewReader(a.early); r.More(); {
		k.read(&r)
		a.admitName(&k)
		a.admitCell(&k)
	}
	a.early = nil
}

func (a *admission) admitName(k *Key) bool {
	a.key = k.encodeName(a.key[:0])
	if a.names.take(a.key, 0) {
		return true
	}
	rest := string(k.Name) == Others && len(k.Peer) == 0
	names, known := a.namesByType[string(k.Type)]
	switch {
	case known || rest && string(k.Type) == Others:
	case len(a.namesByType) == MaxTypes:
		k.Type, k.Name, k.Peer = others, others, nil
		return false
	default:
		a.namesByType[string(k.Type)] = 0
	}
	if rest {
		return true
	}
	if names == MaxNamesPerType || !a.names.take(a.key, MaxNames) {
		k.Name, k.Peer = others, nil
		return false
	}
	a.namesByType[string(k.Type)]++
	return true
}

func (a *admission) admitCell(k *Key) (found bool) {
	takesRoom := func(text []byte) bool { return len(text) > 0 && string(text) != Others }
	if found = !takesRoom(k.Machine) || a.machines.take(k.Machine, MaxMachines); !found {
		k.Machine = others
	}
	if a.key = k.encode(a.key[:0]); !takesRoom(k.Machine) && !takesRoom(k.Detail) || a.cells.take(a.key, MaxCells) {
		return found
	}
	if len(k.Machine) > 0 {
		k.Machine = others
	}
	if len(k.Detail) > 0 {
		k.Detail = others
	}
	return false
}
