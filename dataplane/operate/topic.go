package operate

import (
	"context"

	"github.com/millrace/millrace/dataplane/replica/peer"
)

// These do what the HTTP API's PUT and DELETE of a topic do, without an administrator's secret on the wire.
const (
	CallPutTopic    = peer.Call[Topic, Topic]("operate/put-topic")
	CallDeleteTopic = peer.Call[string, peer.None]("operate/delete-topic")
)

// Topic is the settings that the operator keeps.
type Topic struct {
	Name string
	// Queues, if 0, stays as it is.
	Queues, RetryLimit int
	Pin                []string
}

// PutTopic makes or changes a topic throughout the cluster, and returns it as it then is.
func (c Client) PutTopic(ctx context.Context, topic Topic) (Topic, error) {
	return CallPutTopic.Do(ctx, c.Peers, c.Address, topic)
}

// DeleteTopic deletes a topic with its messages. One that does not exist is no error.
func (c Client) DeleteTopic(ctx context.Context, name string) error {
	_, err := CallDeleteTopic.Do(ctx, c.Peers, c.Address, name)
	return err
}
