package interop

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/rmq"
	"github.com/millrace/millrace/test/internal/server"
)

var runCutover = flag.Bool("cutover", false, "run the cutover from Apache RocketMQ and back, which takes minutes")

const apacheBroker, millraceBroker = "broker-a", "millrace"

// load is one producer of each client, sending until it is stopped. Every fifth message is delayed by 5 s.
type load struct {
	stop func()

	mu        sync.Mutex
	confirmed []rmq.Message
	// brokers has, for each producer, the broker of each of its messages.
	brokers [][]string
	failed  int
}

func (w *world) startLoad(clients []rmq.Client) *load {
	l := &load{brokers: make([][]string, len(clients))}
	stopped := make(chan struct{})
	var producers sync.WaitGroup
	for i, c := range clients {
		s := w.sender(c)
		producers.Go(func() {
			for n := 0; ; n++ {
				select {
				case <-stopped:
					return
				case <-time.After(20 * time.Millisecond):
				}
				m := w.message(200)
				if n%5 == 0 {
					m.Properties = map[string]string{"DELAY": "2"}
				}
				receipt, err := s.try(rmq.Sync, m)
				l.mu.Lock()
				if err == nil {
					l.confirmed, l.brokers[i] = append(l.confirmed, m), append(l.brokers[i], receipt.Broker)
				} else {
					l.failed++
					w.t.Logf("a send has failed: %v", err)
				}
				l.mu.Unlock()
			}
		})
	}
	l.stop = sync.OnceFunc(func() {
		close(stopped)
		producers.Wait()
	})
	w.t.Cleanup(l.stop)
	return l
}

// movedTo returns nil once every producer's latest messages have all gone to one broker.
func (l *load) movedTo(broker string) error {
	const latest = 40
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, brokers := range l.brokers {
		if len(brokers) < latest || slices.ContainsFunc(brokers[len(brokers)-latest:], func(b string) bool { return b != broker }) {
			return fmt.Errorf("producer %d does not send to %s alone", i, broker)
		}
	}
	return nil
}

// TestCutover follows docs/from-rocketmq.md. The clients know only Apache's name server, and are never restarted.
func TestCutover(t *testing.T) {
	if !*runCutover {
		t.Skip("needs -cutover; see `make interop-apache`")
	}
	host, err := apacheHost()
	require.NoError(t, err)
	w := worldAt(t, host)
	w.admin("updateTopic", "-c", cluster, "-t", w.topic, "-r", "4", "-w", "4")

	// Each client has a group of two members, which fail one message in fifty once.
	var clients []rmq.Client
	groups := map[string][]*inbox{}
	retried := func(m rmq.Message) bool { n, _ := strconv.Atoi(name(m)[1:]); return n%50 == 0 }
	for _, c := range allClients {
		clients = append(clients, c.open(t))
		options := rmq.ConsumerOptions{Group: w.group + "-" + c.name, From: rmq.FromLast, RetryLevel: 1}
		for range 2 {
			groups[options.Group] = append(groups[options.Group], w.subscribeWith(c.open(t), options, func(d rmq.Delivery) bool {
				return d.Retries > 0 || !retried(d.Message)
			}))
		}
	}
	l := w.startLoad(clients)
	w.eventually(func() error { return l.movedTo(apacheBroker) })

	settings := filepath.Join(t.TempDir(), "millrace.yaml")
	require.NoError(t, os.WriteFile(settings, fmt.Appendf(nil, "broker:\n  cutover:\n    nameServers: [%s]\n", host), 0o600))
	millrace := newServer(t, t.TempDir())
	millrace.Flags = []string{"--config", settings}
	require.NoError(t, millrace.Start(t.Context()))
	t.Cleanup(func() {
		if millrace.Kill(); t.Failed() {
			t.Logf("Millrace's output ends:\n%s", millrace.Tail())
		}
	})
	w.eventually(func() error {
		if len(w.admin("topicStatus", "-t", w.topic).Rows(millraceBroker)) != queues {
			return fmt.Errorf("the route of %s lacks Millrace", w.topic)
		}
		return nil
	})

	permit := func(host, permission string) {
		w.admin("updateBrokerConfig", "-b", host+server.BrokerPort, "-k", "brokerPermission", "-v", permission)
	}
	permit(host, "4")
	w.eventually(func() error { return l.movedTo(millraceBroker) })
	t.Log("all sends go to Millrace")
	w.eventually(func() error { return w.apacheDrained(groups) })
	t.Log("RocketMQ has drained")

	permit(host, "6")
	permit(millrace.Host, "4")
	w.eventually(func() error { return l.movedTo(apacheBroker) })
	t.Log("all sends go to RocketMQ")
	w.eventually(func() error {
		status := w.admin("brokerStatus", "-b", millrace.Host+server.BrokerPort)
		if left := status.Value("leftUnconsumed") + " " + status.Value("leftDelayed") + " " + status.Value("leftUndecided"); left != "0 0 0" {
			return fmt.Errorf("unconsumed, delayed and undecided messages in Millrace: %s", left)
		}
		return nil
	})
	require.NoError(t, millrace.Stop())
	require.Empty(t, w.admin("topicStatus", "-t", w.topic).Rows(millraceBroker))
	l.stop()

	assert.Zero(t, l.failed, "failed sends")
	for group, inboxes := range groups {
		w.awaitIn(inboxes, l.confirmed)
		w.eventually(func() error {
			for _, m := range l.confirmed {
				if retried(m) && !slices.ContainsFunc(append(inboxes[0].of(m), inboxes[1].of(m)...), func(a arrival) bool { return a.Retries > 0 }) {
					return fmt.Errorf("group %s has not had %s again", group, name(m))
				}
			}
			return nil
		})
	}
	through := len(slices.DeleteFunc(slices.Concat(l.brokers...), func(b string) bool { return b != millraceBroker }))
	t.Logf("each of %d groups has consumed all %d confirmed messages, %d of them through Millrace", len(groups), len(l.confirmed), through)
}

// apacheDrained returns nil once Apache's broker holds no delayed message, and no group lags there.
func (w *world) apacheDrained(groups map[string][]*inbox) error {
	level := w.admin("brokerStatus", "-b", w.host+server.BrokerPort).Value("scheduleMessageOffset_2")
	if delivered, delayed, ok := strings.Cut(level, ","); !ok || delivered != delayed {
		return fmt.Errorf("delivered and delayed messages: %q", level)
	}
	for group := range groups {
		rows := slices.DeleteFunc(w.admin("consumerProgress", "-g", group).Rows(w.topic), func(row []string) bool { return row[1] != apacheBroker })
		if lag := sumOfColumn(w.t, rows, 5); lag > 0 || len(rows) != queues {
			return fmt.Errorf("group %s has %d messages to go in %d queues of %s", group, lag, len(rows), apacheBroker)
		}
	}
	return nil
}
