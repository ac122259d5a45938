package replica

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/replica/peer"
)

func TestFindFloor(t *testing.T) {
	at := func(index uint64) peer.Point { return peer.Point{Term: 5, Index: index} }
	whole := func(last uint64) peer.Info { return peer.Info{Last: at(last)} }
	torn := func(last uint64) peer.Info { return peer.Info{Loss: peer.Torn, Last: at(last)} }
	replaced := func(floor uint64) peer.Info { return peer.Info{Loss: peer.Replaced, Floor: at(floor), Bounded: true} }
	lost, silent := peer.Info{Loss: peer.Lost}, peer.Info{Waiting: "silent"}
	wiped := peer.Info{Self: peer.Member{ID: 99}}
	for name, c := range map[string]struct {
		// The first is the one that asks. floor is 0 if it cannot be told.
		voters []peer.Info
		floor  uint64
	}{
		"a leader is enough":               {[]peer.Info{lost, {Led: 5, Last: at(9)}, silent}, 9},
		"a leader of an earlier term":      {[]peer.Info{lost, {Led: 4, Last: at(9)}, silent}, 0},
		"a leader that has lost its log":   {[]peer.Info{lost, {Led: 5, Last: at(9), Loss: peer.Lost}, silent}, 0},
		"a leader of another group":        {[]peer.Info{torn(7), {Group: "other", Led: 9, Last: at(99)}, whole(8)}, 8},
		"one is silent":                    {[]peer.Info{torn(7), whole(8), silent}, 0},
		"all are torn":                     {[]peer.Info{torn(7), torn(9), torn(8)}, 9},
		"its own is the longest":           {[]peer.Info{torn(9), torn(7), whole(8)}, 9},
		"two are whole":                    {[]peer.Info{lost, whole(7), whole(8)}, 8},
		"what it alone had is not awaited": {[]peer.Info{replaced(9), whole(7), whole(8)}, 8},
		"a copy is the longest":            {[]peer.Info{torn(7), {Loss: peer.Replaced, Floor: at(12), Last: at(9)}, whole(8)}, 9},
		"two know where they ended":        {[]peer.Info{replaced(8), replaced(9), whole(7)}, 9},
		"two do not":                       {[]peer.Info{lost, lost, whole(7)}, 0},
		"one is wiped":                     {[]peer.Info{torn(7), wiped, whole(8)}, 8},
		"one is wiped and one lost":        {[]peer.Info{lost, wiped, whole(8)}, 0},
		"of two, the other has all":        {[]peer.Info{lost, whole(8)}, 8},
		"of five, three are whole":         {[]peer.Info{lost, lost, whole(7), whole(9), torn(8)}, 9},
		"of five, two are whole":           {[]peer.Info{lost, lost, lost, whole(9), whole(8)}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			var members peer.Members
			var answers []peer.Info
			for i, a := range c.voters {
				members = append(members, peer.Member{ID: peer.ID(i + 1), Name: fmt.Sprint("n", i)})
				a.Self, a.Group = peer.Member{ID: cmp.Or(a.Self.ID, members[i].ID), Name: members[i].Name}, cmp.Or(a.Group, "group")
				if a.Waiting == "" {
					answers = append(answers, a)
				}
			}
			self := answers[0]
			self.Term, self.Members = 5, members
			floor, found := findFloor(self, answers[1:])
			if require.Equal(t, c.floor != 0, found); found {
				require.Equal(t, at(c.floor), floor)
			}
		})
	}
}
