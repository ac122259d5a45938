package interop

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/maven"
	"github.com/millrace/millrace/test/internal/need"
	"github.com/millrace/millrace/test/internal/server"
	"github.com/millrace/millrace/test/interop/qmq"
)

var qmqBuild = sync.OnceValues(func() (string, error) { return qmq.Build(filepath.Join(scratch, "driver-qmq")) })

// startQMQ returns a client of the server at host, for the rest of the test.
func startQMQ(t *testing.T, host string) *qmq.JVM {
	need.Met(t, "Maven and a JDK", maven.Installed())
	classpath, err := qmqBuild()
	require.NoError(t, err)
	jvm, err := qmq.Start(classpath, t.TempDir(), "http://"+host+server.HTTPPort+"/meta/address")
	require.NoError(t, err)
	t.Cleanup(func() {
		if jvm.Kill(); t.Failed() {
			t.Logf("the QMQ driver's output ends:\n%s", jvm.Tail())
		}
	})
	return jvm
}

// A qmqWorld is a scenario with a subject of its own, which is its world's topic.
type qmqWorld struct {
	*world
	jvm     *qmq.JVM
	subject string
}

func newQMQWorld(t *testing.T, host string, jvm *qmq.JVM) *qmqWorld {
	w := &qmqWorld{world: worldAt(t, host), jvm: jvm}
	w.subject = "shop." + w.topic
	w.topic = strings.ReplaceAll(w.subject, ".", "|")
	return w
}

// content returns a message to the subject. Its pairs are given as keys and values in turn.
func (w *qmqWorld) content(id string, pairs ...string) qmq.Message {
	m := qmq.Message{Subject: w.subject, ID: w.t.Name() + "/" + id, Pairs: map[string]string{}}
	for i := 0; i < len(pairs); i += 2 {
		m.Pairs[pairs[i]] = pairs[i+1]
	}
	return m
}

func (w *qmqWorld) send(messages ...qmq.Message) {
	w.t.Helper()
	for _, m := range messages {
		require.NoError(w.t, w.jvm.Send(m))
	}
	for _, m := range messages {
		require.True(w.t, w.confirmed(m), "send %s", m.ID)
	}
}

// confirmed waits for the outcome of a send.
func (w *qmqWorld) confirmed(m qmq.Message) bool {
	w.t.Helper()
	w.eventually(func() error {
		if len(w.jvm.Events(qmq.Sent, m.ID))+len(w.jvm.Events(qmq.Failed, m.ID)) == 0 {
			return fmt.Errorf("the send of %s has not ended", m.ID)
		}
		return nil
	})
	return len(w.jvm.Events(qmq.Sent, m.ID)) > 0
}

// start begins a consumer, by default of the world's subject and in a group of its own, and returns its name.
func (w *qmqWorld) start(c qmq.Consumer) string {
	if c.Subject == "" {
		c.Subject = w.subject
	}
	if c.Name = w.group + "." + c.Name; c.Group == "" {
		c.Group = c.Name
	}
	require.NoError(w.t, w.jvm.Consume(c))
	return c.Name
}

// listen returns once the consumer has registered, which only a message can show.
func (w *qmqWorld) listen(c qmq.Consumer) string {
	w.t.Helper()
	name := w.start(c)
	probe := w.content("probe-" + c.Name)
	probe.Tags = c.Tags
	w.eventually(func() error {
		if len(w.jvm.Events(name, probe.ID)) > 0 {
			return nil
		}
		require.NoError(w.t, w.jvm.Send(probe))
		return fmt.Errorf("%s has received nothing", name)
	})
	return name
}

// await returns a message's deliveries to a consumer, once there is one with that number or a higher.
func (w *qmqWorld) await(consumer, id string, times int) (events []qmq.Event) {
	w.t.Helper()
	w.eventually(func() error {
		events = w.jvm.Events(consumer, id)
		for _, e := range events {
			if e.Times >= times {
				return nil
			}
		}
		return fmt.Errorf("%s has had %s %d times", consumer, id, len(events))
	})
	return events
}

// receives checks that each message arrives once, as it was sent.
func (w *qmqWorld) receives(consumer string, messages ...qmq.Message) {
	w.t.Helper()
	for _, m := range messages {
		events := w.await(consumer, m.ID, 1)
		require.Len(w.t, events, 1)
		require.Equal(w.t, m.Subject, events[0].Subject)
		require.ElementsMatch(w.t, m.Tags, events[0].Tags)
		for key, value := range m.Pairs {
			require.True(w.t, value == events[0].Pairs[key], "pair %s of %s", key, m.ID)
		}
	}
}
