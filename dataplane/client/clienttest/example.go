package clienttest

import (
	"log"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/node" //nolint:depguard // Only tests import this package.
)

// Example starts a broker in memory for an example, which has no test to fail, and returns its name server.
func Example() (nameServer string, stop func()) {
	disk := vfs.NewMem()
	disk.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 256 << 20, AvailBytes: 256 << 20})
	e, c := env.System(), config.Default()
	e.FS = disk
	c.Ports, c.Monitor.Enabled = config.Ports{}, false
	started, err := node.Start(e, c, "example")
	if err != nil {
		log.Panic(err)
	}
	return started.Addresses().NameServer.String(), func() {
		if err := started.Close(); err != nil {
			log.Panic(err)
		}
	}
}
