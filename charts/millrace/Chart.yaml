apiVersion: v2
name: millrace
description: The operator for Millrace, a message broker for RocketMQ clients and a monitor for CAT clients
type: application
version: 0.1.0
kubeVersion: ">=1.31.0-0" # the CRDs' rules use isCIDR
keywords: [rocketmq, cat, messaging, monitoring, operator]
annotations:
  artifacthub.io/license: Apache-2.0
