package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/maven"
	"github.com/millrace/millrace/test/internal/need"
	"github.com/millrace/millrace/test/internal/remoting"
	"github.com/millrace/millrace/test/internal/rmq"
	"github.com/millrace/millrace/test/internal/server"
	"github.com/millrace/millrace/test/interop/mqadmin"
)

const cluster = "DefaultCluster"

var adminTool = sync.OnceValues(func() (*mqadmin.Tool, error) {
	tool, err := mqadmin.Start(filepath.Join(scratch, "mqadmin"))
	if err == nil {
		atFinish(tool.Kill)
	}
	return tool, err
})

func (w *world) tryAdmin(line ...string) (mqadmin.Output, error) {
	w.t.Helper()
	need.Met(w.t, "Maven and a JDK", maven.Installed())
	tool, err := adminTool()
	require.NoError(w.t, err)
	// mqadmin gives a call 5 s, which a cold JVM on a busy machine can exceed. Every command here can be repeated.
	for attempt := 1; ; attempt++ {
		output, err := tool.Run(w.nameServer(), line...)
		if attempt == 3 || !strings.Contains(string(output), "RemotingTimeoutException") {
			return output, err
		}
	}
}

func (w *world) admin(line ...string) mqadmin.Output {
	w.t.Helper()
	output, err := w.tryAdmin(line...)
	require.NoError(w.t, err)
	return output
}

// awaitLag waits until consumerProgress shows that the group has this many messages to go.
func (w *world) awaitLag(group string, want int) {
	w.t.Helper()
	w.eventually(func() error {
		output, err := w.tryAdmin("consumerProgress", "-g", group)
		if err == nil && output.Value("Consume Diff Total") != strconv.Itoa(want) {
			err = fmt.Errorf("want a lag of %d:\n%s", want, output)
		}
		return err
	})
}

func sumOfColumn(t *testing.T, rows [][]string, column int) (sum int) {
	for _, row := range rows {
		n, err := strconv.Atoi(row[column])
		require.NoError(t, err)
		sum += n
	}
	return sum
}

func TestAdminTopics(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	brokers := w.admin("clusterList").Rows(cluster)
	require.Len(t, brokers, 1)
	name := brokers[0][1]
	require.Equal(t, []string{"0", w.host + server.BrokerPort}, brokers[0][2:4])

	w.admin("updateTopic", "-c", cluster, "-t", w.topic, "-r", "3", "-w", "3", "-o", "true")
	require.Equal(t, remoting.Route{BrokerName: name, Queues: 3}, w.awaitRoute(w.topic))
	require.Len(t, w.admin("topicList").Rows(w.topic), 1)
	require.Regexp(t, `"readQueueNums":\s*3`, w.admin("topicRoute", "-t", w.topic))

	w.sender(rmq.Go{}).sendEach(w.messages(7)...)
	w.eventually(func() error {
		if rows := w.admin("topicStatus", "-t", w.topic).Rows(name); len(rows) != 3 || sumOfColumn(t, rows, 3) != 7 {
			return fmt.Errorf("want 7 messages in 3 queues, got %v", rows)
		}
		return nil
	})

	w.admin("updateTopic", "-b", w.host+server.BrokerPort, "-t", w.topic, "-r", "5", "-w", "5", "-p", "4")
	require.Regexp(t, `"perm":\s*4,\s*"readQueueNums":\s*5`, w.admin("topicRoute", "-t", w.topic))

	w.admin("deleteTopic", "-c", cluster, "-t", w.topic)
	require.Empty(t, w.admin("topicList").Rows(w.topic))
	_, err := w.tryAdmin("topicStatus", "-t", w.topic)
	require.ErrorContains(t, err, "CODE: 17")
}

func TestAdminGroups(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.admin("updateSubGroup", "-c", cluster, "-g", w.group, "-r", "5")
	require.Equal(t, []string{"retryMaxTimes", "=", "5"}, w.admin("getConsumerConfig", "-g", w.group).Rows("retryMaxTimes")[0])

	s := w.sender(rmq.Go{})
	first := s.sendEach(w.messages(8)...)
	in := w.subscribe(java5.open(t), rmq.ConsumerOptions{})
	in.await(first...)
	connections := w.admin("consumerConnection", "-g", w.group)
	require.Regexp(t, `\sJAVA\s+V\d`, connections)
	require.Equal(t, "CLUSTERING", connections.Value("MessageModel"))
	require.Equal(t, [][]string{{w.topic, "*"}}, connections.Rows(w.topic))
	w.awaitCommits(w.group)
	// With -s the broker asks the consumer which queues it has.
	rows := w.admin("consumerProgress", "-g", w.group, "-s", "true").Rows(w.topic)
	require.Len(t, rows, queues)
	require.NotEqual(t, "N/A", rows[0][5])

	in.close()
	s.sendEach(w.messages(5)...)
	w.awaitLag(w.group, 5)
	all := w.admin("consumerProgress").Rows(w.group)
	require.Len(t, all, 1)
	require.Equal(t, "5", all[0][len(all[0])-1])
	require.Contains(t, w.admin("topicList", "-c"), w.group)

	w.admin("resetOffsetByTime", "-g", w.group, "-t", w.topic, "-s", "0")
	w.awaitLag(w.group, 13)

	w.admin("deleteSubGroup", "-c", cluster, "-g", w.group, "-r", "true")
	require.Empty(t, w.admin("consumerProgress").Rows(w.group))
	require.NotContains(t, w.admin("topicList"), w.group)
}

func TestAdminQueries(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	wanted := w.message(100)
	wanted.Body = []byte("the one")
	s := w.sender(java5.open(t))
	s.sendEach(w.messages(3)...)
	receipt := s.send(rmq.Sync, wanted)
	w.subscribe(java5.open(t), rmq.ConsumerOptions{}).await(wanted)
	w.awaitCommits(w.group)

	for _, line := range [][]string{{"queryMsgById", "-i", receipt.OffsetID}, {"queryMsgByUniqueKey", "-i", receipt.ID}} {
		output := w.admin(append(line, "-t", w.topic)...)
		require.Equal(t, "["+name(wanted)+"]", output.Value("Keys"), output)
		require.Contains(t, output, "consumerGroup="+w.group+", trackType=CONSUMED,")
		// mqadmin chooses this place itself.
		path := output.Value("Message Body Path")
		body, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.Remove(path))
		require.Equal(t, wanted.Body, body)
	}
	rows := w.admin("queryMsgByKey", "-t", w.topic, "-k", name(wanted)).Rows(receipt.ID)
	require.Len(t, rows, 1)
	require.Equal(t, []string{strconv.Itoa(receipt.Queue), strconv.FormatInt(receipt.Offset, 10)}, rows[0][1:3])
}

func TestResetWhileConsuming(t *testing.T) {
	t.Parallel()
	for kind, c := range map[string]struct {
		clients []client
		options rmq.ConsumerOptions
	}{
		"push":      {allClients, rmq.ConsumerOptions{}},
		"broadcast": {allClients, rmq.ConsumerOptions{Broadcast: true}},
		"lite":      {javaClients, rmq.ConsumerOptions{LitePull: true}},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			each(t, c.clients, func(t *testing.T, client rmq.Client) { resetWhileConsuming(newWorld(t), client, c.options) })
		})
	}
}

func resetWhileConsuming(w *world, c rmq.Client, options rmq.ConsumerOptions) {
	s := w.sender(c)
	before := s.sendEach(w.messages(8)...)
	time.Sleep(10 * time.Millisecond)
	between := time.Now()
	after := s.sendEach(w.messages(8)...)
	in := w.subscribe(c, options)
	in.await(append(before, after...)...)
	if !options.Broadcast {
		w.awaitCommits(w.group)
	}

	w.admin("resetOffsetByTime", "-g", w.group, "-t", w.topic, "-s", strconv.FormatInt(between.UnixMilli(), 10))
	w.eventually(func() error {
		for _, m := range after {
			if len(in.of(m)) < 2 {
				return fmt.Errorf("%s has not come again", name(m))
			}
		}
		return nil
	})
	for _, m := range before {
		require.Len(w.t, in.of(m), 1)
	}
}
