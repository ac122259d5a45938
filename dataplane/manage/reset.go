package manage

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/cluster"
	"github.com/millrace/millrace/dataplane/names"
	"github.com/millrace/millrace/dataplane/web/api"
)

func targetOf(r api.Reset) (target broker.Target, err error) {
	if r.Queue != nil {
		target.Queues = []int{*r.Queue}
	}
	switch at, err := time.Parse(time.RFC3339, r.To); {
	case r.Queue != nil && r.Topic == "", r.Offset != nil && (r.Queue == nil || r.To != ""):
		return target, invalid("a queue needs a topic, and an offset needs a queue and cannot go with to")
	case r.Offset != nil:
		target.Offset = new(store.Offset(*r.Offset))
	case r.To == "latest":
		target.Millis = math.MaxInt64
	case err == nil:
		target.Millis = at.UnixMilli()
	case r.To != "earliest":
		return target, invalid("to is %.64q, and must be earliest, latest or a time such as 2027-01-02T15:04:05Z", r.To)
	}
	return target, nil
}

// Reset moves a group, whether its consumers run or not, or says what that would do.
func (s *Service) Reset(ctx context.Context, who access.Caller, r api.Reset) (api.ResetPlan, error) {
	r.Group, r.Topic = names.Canonical(r.Group), names.Canonical(r.Topic)
	plan := api.ResetPlan{Preview: r.Preview}
	_, err := targetOf(r)
	if err = cmp.Or(api.Deny(who.AdministerGroup(r.Group)), err); err != nil {
		return plan, err
	}
	stops, err := s.stops(ctx)
	if err == nil && r.Broker != "" {
		stops[0], err = named(stops, r.Broker)
		stops = stops[:1]
	}
	switch {
	case err != nil:
		return plan, err
	case r.Offset != nil && len(stops) > 1:
		return plan, invalid("each broker group has offsets of its own: name one with broker")
	}
	parts, reach, err := s.moveGroup.each(ctx, stops, exact[api.Reset]{r})
	if err != nil {
		return plan, err
	}
	plan.Moves, plan.Reach = listed(slices.Concat(parts...)), reach
	slices.SortFunc(plan.Moves, func(a, b api.Move) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.Member, b.Member), a.Queue-b.Queue)
	})
	for _, m := range plan.Moves {
		plan.Skipped, plan.Repeated = plan.Skipped+max(m.LagBefore-m.LagAfter, 0), plan.Repeated+max(m.LagAfter-m.LagBefore, 0)
	}
	if !r.Preview {
		to := cmp.Or(r.To, fmt.Sprintf("offset %d of queue %d", given(r.Offset, 0), given(r.Queue, 0)))
		detail := fmt.Sprintf("to %.64s: %d skipped, %d repeated", to, plan.Skipped, plan.Repeated)
		s.Record(ctx, who, api.Change{Action: "reset group", Group: r.Group, Topic: r.Topic, Detail: detail})
	}
	return plan, nil
}

func moveGroupHere(_ context.Context, site cluster.Site, request exact[api.Reset]) (moves []api.Move, err error) {
	r := request.Value
	target, err := targetOf(r)
	if err = cmp.Or(err, site.ConfirmLead()); err != nil {
		return nil, err
	}
	standings, err := movable(site, r)
	if err != nil {
		return nil, err
	}
	plans := make([]store.Reset, len(standings))
	for i, st := range standings {
		if plans[i], err = site.DraftReset(st.Group, st.Topic, target); err != nil {
			return nil, err
		}
		_, member := store.SplitReader(st.Group)
		for _, to := range plans[i].To {
			move := api.Move{Broker: site.Name, Topic: st.Topic, Queue: to.Queue, Member: member, To: int64(to.Offset)}
			if move.LagAfter = site.Count(store.QueueName{Topic: st.Topic, Queue: to.Queue}, to.Offset); to.Queue < len(st.Queues) {
				move.From, move.LagBefore = int64(st.Queues[to.Queue].Offset), st.Queues[to.Queue].Lag
			}
			moves = append(moves, move)
		}
	}
	if !r.Preview {
		if err := site.Reset(plans...); err != nil {
			return nil, err
		}
	}
	return moves, nil
}

// movable returns the subscriptions that a reset concerns, or an error if there are none.
func movable(site cluster.Site, r api.Reset) ([]store.Standing, error) {
	if r.Group == "" {
		return nil, noGroup(r.Group)
	}
	standings, err := site.Standings(store.Survey{Topic: r.Topic, Group: r.Group, Queues: math.MaxInt})
	standings = slices.DeleteFunc(standings, func(st store.Standing) bool {
		return len(st.Queues) == 0 || r.Topic == "" && r.To != "latest" && internal(st.Topic)
	})
	if err != nil || len(standings) == 0 {
		return nil, cmp.Or(err, notFound("group %.130q consumes no such topic: `millrace groups lag` lists those that it does", r.Group))
	}
	if standings = slices.DeleteFunc(standings, func(st store.Standing) bool { return st.Broadcast && !st.Leasing }); len(standings) == 0 {
		return nil, api.Fail(http.StatusConflict, fmt.Errorf("the consumers of %s broadcast, and keep their own offsets: `mqadmin resetOffsetByTime` tells those that run", r.Group))
	}
	return standings, nil
}
