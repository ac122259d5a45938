package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

// soonDue is how near its time a delayed message is left to fire here. Passing it on
// would race with that, and deliver it twice.
const soonDue = callTimeout + time.Second

const callParcels = peer.Call[parcelsRequest, parcelsReply]("cluster/parcels")

type parcelsRequest struct {
	To      string
	Parcels [][]byte
}

type parcelsReply struct {
	// Taken has an element for each parcel. Refusal is that of the first one that was not.
	Taken   []bool
	Refusal string
}

// courier passes on what a draining group cannot wait for its consumers to take. A message
// is deleted here only when it is durable there, so a crash can repeat one and never lose one.
type courier struct {
	*term
	// receipts have yet to be written. Nothing more is passed on until they are.
	receipts []store.Receipt
	// checked is closed when the catalogue changes after the last look for an obstacle.
	checked <-chan struct{}
}

func (t *term) passOnWhileDraining() {
	c := courier{term: t}
	for t.sleep(choreInterval, nil) {
		var err error
		if self, _ := t.self(); self.State == catalogue.Draining {
			err = cmp.Or(c.reconsider(), c.round())
		}
		t.note(passingOn, err)
	}
}

// reconsider calls off a drain that has crossed with another, with a pin or with a removal.
func (c *courier) reconsider() error {
	if c.checked != nil {
		select {
		case <-c.checked:
		default:
			return nil
		}
	}
	c.editing.Lock()
	defer c.editing.Unlock()
	_, changed := c.directory()
	if self, _ := c.self(); self.State == catalogue.Draining {
		if obstacle := c.obstacle(); obstacle != nil {
			c.env.Log.Error(obstacle, "Calling off the drain")
			return c.write(self.In(catalogue.Active))
		}
	}
	c.checked = changed
	return nil
}

func (c *courier) round() error {
	if err := c.discard(); err != nil {
		return err
	}
	// One topic's trouble must not hold up the rest.
	var refusal error
	err := c.broker.PassParcels(c.env.Clock.Now().Add(soonDue).UnixMilli(), func(parcels []store.Parcel) error {
		d, _ := c.directory()
		if self, _ := d.Find(c.id); self.State != catalogue.Draining {
			return errCalledOff
		}
		takers := slices.DeleteFunc(c.others(d), func(g catalogue.Group) bool { return g.State != catalogue.Active })
		if len(takers) == 0 {
			return errors.New("no group that takes sends can be reached")
		}
		shares, err := c.share(parcels, takers)
		refusal = cmp.Or(refusal, err)
		for i, share := range shares {
			refusal = cmp.Or(refusal, c.pass(takers[i], share))
		}
		return cmp.Or(c.discard(), c.ctx.Err())
	})
	if errors.Is(err, errCalledOff) {
		return nil
	}
	return cmp.Or(err, refusal)
}

var errCalledOff = errors.New("the drain was called off")

// share shuffles takers, so that a full one is no lasting obstacle, and gives each parcel
// to the first that its topic's pin allows.
func (c *courier) share(parcels []store.Parcel, takers []catalogue.Group) (shares [][]store.Parcel, err error) {
	rand.Shuffle(len(takers), func(i, j int) { takers[i], takers[j] = takers[j], takers[i] })
	shares = make([][]store.Parcel, len(takers))
	c.broker.ReadCatalogue(func(cat *catalogue.Catalogue) {
		for _, p := range parcels {
			topic, _ := catalogue.Find(cat, catalogue.Topic{Name: p.Topic})
			if i := slices.IndexFunc(takers, func(g catalogue.Group) bool { return topic.Pin.Allows(g.Name) }); i >= 0 {
				shares[i] = append(shares[i], p)
			} else if err == nil {
				err = fmt.Errorf("no group that takes topic %s can be reached", p.Topic)
			}
		}
	})
	return shares, err
}

func (c *courier) pass(to catalogue.Group, parcels []store.Parcel) error {
	if len(parcels) == 0 {
		return nil
	}
	request := parcelsRequest{To: to.ID}
	for _, p := range parcels {
		request.Parcels = append(request.Parcels, p.Contents)
	}
	reply, err := call(c.ctx, c.term, callParcels, to.PeerAddress, request)
	for i, p := range parcels {
		if i < len(reply.Taken) && reply.Taken[i] {
			c.receipts = append(c.receipts, p.Receipt)
		}
	}
	if err == nil && reply.Refusal != "" {
		err = errors.New(reply.Refusal)
	}
	if err != nil {
		return fmt.Errorf("passing messages to group %s: %w", to.Name, err)
	}
	return nil
}

func (c *courier) discard() error {
	if err := c.broker.Discard(c.receipts); err != nil {
		return err
	}
	c.metrics.passed.Add(float64(len(c.receipts)))
	c.receipts = nil
	return nil
}

func (t *term) takeParcels(_ context.Context, request parcelsRequest) (reply parcelsReply, err error) {
	if err := t.addressed(request.To); err != nil {
		return reply, err
	}
	if reply.Taken, err = t.broker.TakeParcels(request.Parcels); err != nil {
		reply.Refusal = err.Error()
	}
	return reply, nil
}
