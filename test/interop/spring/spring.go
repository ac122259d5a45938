// Package spring builds a small application on RocketMQ's Spring Boot starter.
package spring

import (
	"embed"
	"fmt"
	"os/exec"

	"github.com/millrace/millrace/test/internal/maven"
	"github.com/millrace/millrace/test/internal/rmq"
)

// Release is that of the starter.
const Release = "2.3.6"

//go:embed *.java
var sources embed.FS

// Shop builds the application in dir, which must not exist yet, and returns the command that runs it once.
func Shop(dir, nameServer, topic, group string) (*exec.Cmd, error) {
	classpath, err := maven.Build(dir, sources, maven.Artifact{Group: "org.apache.rocketmq", Name: "rocketmq-spring-boot-starter", Version: Release})
	return exec.Command("java", "-cp", classpath, "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Duser.home="+dir, "shop.Shop",
		"--rocketmq.name-server="+nameServer, "--rocketmq.producer.group="+group+"-producers",
		fmt.Sprint("--rocketmq.producer.send-message-timeout=", rmq.SendTimeout.Milliseconds()),
		"--shop.topic="+topic, "--shop.group="+group), err
}
