// Package client sends messages to Millrace and consumes them, over RocketMQ's protocol.
//
//   - A [Producer] sends, in batches that form by themselves.
//   - A [Consumer] runs a handler for each message of a topic. Any number of them share a group's work.
//   - A [Reader] reads every queue of a topic in order, by offset.
//   - [DeadLetters] lists the messages that a group has given up on, and sends them again.
//
// All of them outlast a restart or a change of leader. Delivery is at least once.
package client
