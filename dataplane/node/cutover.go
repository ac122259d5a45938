package node

import "github.com/millrace/millrace/dataplane/protocol/rocketmq/cutover"

// newCutover returns nil unless the group is to register with RocketMQ's name servers.
func (n *Node) newCutover() *cutover.Link {
	c := n.config.Broker.Cutover
	nameServers, _ := c.Addresses() // it is valid
	if len(nameServers) == 0 {
		return nil
	}
	link := cutover.New(n.env.Named("cutover"), cutover.Options{
		NameServers: nameServers, Host: n.config.StableHost(), Key: c.Key, Secret: string(c.Secret), Ordered: c.OrderedTopics,
	})
	n.own(link)
	return link
}
