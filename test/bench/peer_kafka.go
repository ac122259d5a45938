package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/millrace/millrace/test/internal/maven"
	"github.com/millrace/millrace/test/internal/process"
)

const (
	kafkaVersion = "4.4.0"
	kafkaPort    = ":9092"
	// kafkaSettings make one process both broker and controller. The last two let it be frozen
	// without losing its partitions, and free a deleted topic's disk at once.
	kafkaSettings = `process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://%[1]s` + kafkaPort + `,CONTROLLER://%[1]s:9093
advertised.listeners=PLAINTEXT://%[1]s` + kafkaPort + `
controller.listener.names=CONTROLLER
controller.quorum.voters=1@%[1]s:9093
log.dirs=%[2]s
broker.session.timeout.ms=3600000
log.segment.delete.delay.ms=100
`
)

// kafkaJVMFlags follow Kafka's own start script, with twice its heap.
var kafkaJVMFlags = []string{
	"-Xms2g", "-Xmx2g", "-XX:+AlwaysPreTouch", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20",
	"-XX:InitiatingHeapOccupancyPercent=35", "-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15",
}

var (
	kafka      = kafkaWith("kafka", "")
	kafkaFsync = kafkaWith("kafka-fsync", "log.flush.interval.messages=1\n")
)

// kafkaWith is one server. settings are lines of key=value that depart from the defaults.
func kafkaWith(name, settings string) *peer {
	return &peer{name: name, jvm: true, start: func(ctx context.Context, in *instance) error {
		classpath, err := in.install("kafka", func(dir string) (string, error) {
			return maven.Resolve(dir,
				maven.Artifact{Group: "org.apache.kafka", Name: "kafka_2.13", Version: kafkaVersion},
				maven.Artifact{Group: "org.slf4j", Name: "slf4j-simple", Version: "1.7.36"})
		})
		if err != nil {
			return err
		}
		java := func(args ...string) []string { return append([]string{"java", "-cp", classpath}, args...) }
		logs, settingsPath := filepath.Join(in.dir, "logs"), filepath.Join(in.dir, "server.properties")
		if err := os.WriteFile(settingsPath, []byte(fmt.Sprintf(kafkaSettings, in.host, logs)+settings), 0o600); err != nil {
			return err
		}
		format := java("-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", "format", "--cluster-id", "bWlsbHJhY2UtYmVuY2gtMQ", "--config", settingsPath)
		if err := process.Run(process.Command(nil, format...)); err != nil {
			return err
		}
		line := append(java(kafkaJVMFlags...), "kafka.Kafka", settingsPath)
		started, err := process.Start(process.Command(pinned(in.serverCPU), line...), filepath.Join(in.dir, "server.log"))
		if err != nil {
			return err
		}
		in.product, in.servers = "Apache Kafka "+kafkaVersion, append(in.servers, started)
		in.discard = func(ctx context.Context) error { return in.deleteKafkaTopics(ctx, logs) }
		return in.await(ctx, func() error {
			_, err := in.kafkaTopics()
			return err
		})
	}}
}
