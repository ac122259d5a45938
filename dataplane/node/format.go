package node

import (
	"cmp"

	"github.com/millrace/millrace/dataplane/replica/peer"
)

// turnOnFormat refuses a format that this server cannot read or, once it runs, another member of its group.
func (n *Node) turnOnFormat(setting int) error {
	format, highest := cmp.Or(setting, peer.FirstFormat), map[string]int{}
	if n.broker != nil && format > int(n.format.Load()) {
		for _, m := range n.status().Broker.Members {
			highest[m.Name] = m.HighestFormat
		}
	}
	highest[n.config.Name] = peer.HighestFormat
	if err := peer.CheckFormat(format, highest); err != nil {
		return err
	}
	n.format.Store(int64(format))
	return nil
}
