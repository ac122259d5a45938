package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/millrace/millrace/dataplane/cluster/admin"
	"github.com/millrace/millrace/dataplane/cluster/catalogue"
	"github.com/millrace/millrace/dataplane/names"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

const (
	// newTopicQueues is what a producer's first send would ask for.
	newTopicQueues = 4
	maxPinQueues   = 1024
)

func (t *term) pin(_ context.Context, request admin.Pin) (none peer.None, err error) {
	request.Topic, request.Groups = names.Canonical(request.Topic), catalogue.NameSet(request.Groups)
	if err := t.checkPin(request); err != nil {
		return none, err
	}
	if _, enrolled := t.self(); !enrolled && len(request.Groups) == 0 {
		return none, nil
	}
	topic, err := t.writePin(request)
	if err == nil {
		t.announce(topic)
	}
	return none, err
}

func (t *term) checkPin(request admin.Pin) error {
	if err := t.opts.CheckTopic(request.Topic); err != nil {
		return err
	}
	if request.Queues < 0 || request.Queues > maxPinQueues {
		return fmt.Errorf("a topic has 1 to %d queues on each group, and not %d", maxPinQueues, request.Queues)
	}
	if _, self := t.view(); self.State == catalogue.Joining {
		return fmt.Errorf("group %s has yet to join the cluster; ask another", self.Name)
	}
	if _, exists := t.broker.Topic(request.Topic); !exists && len(request.Groups) == 0 {
		return fmt.Errorf("topic %s does not exist", request.Topic)
	}
	for _, name := range request.Groups {
		switch g, err := t.find(name); {
		case err != nil:
			return err
		case g.Name != name:
			return fmt.Errorf("a pin goes by the group's name, %s", g.Name)
		case g.State != catalogue.Active:
			return fmt.Errorf("group %s is %s, and takes no sends", name, g.State)
		}
	}
	return nil
}

func (t *term) writePin(request admin.Pin) (topic catalogue.Topic, err error) {
	t.editing.Lock()
	defer t.editing.Unlock()
	if err := t.enrol(); err != nil {
		return topic, err
	}
	t.broker.ReadCatalogue(func(c *catalogue.Catalogue) { topic, _ = catalogue.Find(c, catalogue.Topic{Name: request.Topic}) })
	pin := catalogue.Pin{Groups: request.Groups}
	if len(pin.Groups) > 0 {
		pin.Queues = cmp.Or(request.Queues, topic.Pin.Queues, topic.Queues, newTopicQueues)
	}
	if slices.Equal(pin.Groups, topic.Pin.Groups) && pin.Queues == topic.Pin.Queues {
		return topic, nil
	}
	// By the clock as well, so that the later of two pins stands even if neither group knew of the other.
	pin.Version = max(topic.Pin.Version+1, uint64(t.nowMillis()))
	topic.Name, topic.Pin, topic.Queues = request.Topic, pin, max(topic.Queues, pin.Queues)
	return topic, t.broker.Merge(topic)
}
