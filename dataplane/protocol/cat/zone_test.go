package cat_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/dataplane/monitor/tree"
	"github.com/millrace/millrace/dataplane/protocol/cat"
	"github.com/millrace/millrace/dataplane/protocol/cat/cattest"
)

const hour, minute = time.Hour, time.Minute

type zonedCall struct {
	zone, intoHour, lasts, delay time.Duration
	idAfter                      time.Duration // from the tree's start to the making of its id
	parent                       string
}

func (c zonedCall) requireDated(t require.TestingT, zones tree.Zones) {
	start := noon.Truncate(hour).Add(c.intoHour)
	frame := cattest.PT1Call(start, c.zone, c.lasts, start.Add(c.idAfter), c.parent)
	var tr tree.Tree
	require.NoError(t, cat.Decode(&tr, frame, start.Add(c.lasts+c.delay), zones))
	require.Equal(t, start, time.UnixMilli(tr.Nodes[0].UnixMilli).UTC())
}

func TestTheZoneOfASendersFirstTree(t *testing.T) {
	for name, call := range map[string]zonedCall{
		"UTC":                         {intoHour: 10 * minute},
		"China":                       {zone: 8 * hour, intoHour: 59 * minute, delay: 2 * minute},
		"Hawaii":                      {zone: -10 * hour},
		"Kiribati":                    {zone: 14 * hour, intoHour: 30 * minute},
		"India, early in the hour":    {zone: 330 * minute, intoHour: 10 * minute},
		"India, late in the hour":     {zone: 330 * minute, intoHour: 50 * minute, delay: minute},
		"India, with a fast clock":    {zone: 330 * minute, intoHour: 50 * minute, delay: -2 * minute},
		"Nepal":                       {zone: 345 * minute, intoHour: 20 * minute},
		"Newfoundland":                {zone: -210 * minute, intoHour: 45 * minute},
		"China, half an hour late":    {zone: 8 * hour, intoHour: 5 * minute, delay: 30 * minute},
		"China, an hour late":         {zone: 8 * hour, intoHour: minute / 2, delay: hour},
		"China, five hours late":      {zone: 8 * hour, intoHour: 20 * minute, delay: 5 * hour},
		"an id made at the end":       {zone: 8 * hour, intoHour: 50 * minute, lasts: 20 * minute, idAfter: 20 * minute},
		"an id made by the caller":    {zone: 8 * hour, intoHour: 2 * time.Second, idAfter: -minute, parent: "caller"},
		"an id that sat in a queue":   {zone: 8 * hour, intoHour: 10 * minute, idAfter: -20 * minute, parent: "caller"},
		"an id that has no good hour": {zone: -5 * hour, intoHour: 20 * minute, idAfter: 999 * hour},
	} {
		t.Run(name, func(t *testing.T) { call.requireDated(t, tree.Zones{}) })
	}
}

func TestOnePromptTreeDatesASendersLateOnes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		upTo := func(limit time.Duration, label string) time.Duration {
			return time.Duration(rapid.Int64Range(0, int64(limit/time.Second)).Draw(t, label)) * time.Second
		}
		zone, zones := time.Duration(rapid.SampledFrom([]int{-720, -210, -180, 0, 330, 345, 360, 540, 825, 840}).Draw(t, "zone"))*minute, tree.Zones{}
		zonedCall{zone: zone, intoHour: upTo(hour, "first"), delay: upTo(4*minute, "prompt")}.requireDated(t, zones)
		for range 5 {
			late := zonedCall{zone: zone, intoHour: upTo(5*hour, "start"), lasts: upTo(hour, "lasts"), delay: upTo(24*hour, "delay")}
			if rapid.Bool().Draw(t, "called") {
				late.parent, late.idAfter = "caller", -upTo(3*hour, "queued")
			}
			late.requireDated(t, zones)
		}
	})
}

func TestAZoneFollowsSummerTime(t *testing.T) {
	zones := tree.Zones{}
	for _, zone := range []time.Duration{570 * minute, 630 * minute, 570 * minute} {
		zonedCall{zone: zone, intoHour: 30 * minute}.requireDated(t, zones)
		zonedCall{zone: zone, intoHour: 40 * minute, delay: 20 * minute}.requireDated(t, zones)
	}
}
