package manage_test

import (
	"bytes"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/client/clienttest"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/node"
	"github.com/millrace/millrace/dataplane/protocol/cat/cattest"
	"github.com/millrace/millrace/dataplane/web/api"
)

const secret = "everyones-secret"

type messages = api.Page[api.Message]

func start(t testing.TB, disk *vfs.MemFS, change func(*config.Config)) (curl, *node.Node) {
	disk.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 8 << 30, AvailBytes: 8 << 30})
	e, c := env.System(), config.Default()
	e.FS, c.Ports = disk, config.Ports{}
	change(&c)
	n, err := node.Start(e, c, "1.2.3")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, n.Close()) })
	return curl{t: t, address: fmt.Sprintf("127.0.0.1:%d", n.Addresses().HTTP.Port())}, n
}

func startPlain(t *testing.T) curl {
	t.Parallel()
	c, _ := start(t, vfs.NewMem(), func(*config.Config) {})
	return c
}

func TestEveryDescribedOperationAnswersAsDescribed(t *testing.T) {
	t.Parallel()
	c, n := start(t, vfs.NewMem(), func(*config.Config) {})
	c.seen = map[string]bool{}
	spec, err := specification()
	require.NoError(t, err)
	require.NoError(t, spec.Validate(t.Context()))

	sent := c.send("t?key=k&tag=a&property=p=1", "\xff\x00")
	c.send("t?delay=1h", "later")
	got := c.pull("t", `{"group": "g"}`)
	require.Equal(t, []byte("\xff\x00"), got[0].BodyBase64)
	require.Equal(t, []byte("\xff\x00"), c.do("GET messages/"+sent.Ref+"/body", ""))
	c.do("POST topics/t/extend", `{"group": "g", "hold": "1h", "receipts": ["`+got[0].Receipt+`"]}`)
	c.ack("t", "g", got...)
	c.kill("t", "h", 1)

	conn, err := net.Dial("tcp", n.Addresses().CAT.String())
	require.NoError(t, err)
	defer conn.Close()
	tree := cattest.Tree{Domain: "shop", ID: "shop-7f000001-1-1", Root: cattest.Node{Type: "URL", Name: "/pay", At: time.Now()}}
	_, err = conn.Write(cattest.Frame(tree.NT1()))
	require.NoError(t, err)
	until(t, func() bool { return ask[api.Status](c, "GET status").Monitor.Trees.Counted > 0 })

	for line := range strings.SplitSeq(`GET brokers;GET clients;GET changes;GET topics?internal=true;GET topics/t;GET groups;GET groups/g;GET delays;`+
		`GET dead-letters;GET messages?key=k;GET messages/`+sent.Ref+`;GET metrics;POST groups/g/pause;POST groups/g/resume;POST groups/g/reset?to=earliest;`+
		`POST groups/h/dead-letters/resend?all=true;POST groups/h/dead-letters/purge?all=true;GET domains;GET alerts;GET backup;GET traces/`+tree.ID+`;`+
		`GET reports/transaction?domain=shop&by=minute,duration;GET reports/state;PUT qmq/offline?subject=t&group=g;GET qmq/offline;DELETE qmq/offline?subject=t&group=g`, ";") {
		c.do(line, "")
	}
	series := c.do("GET metrics", "")
	problems, err := promlint.New(bytes.NewReader(series)).Lint()
	require.NoError(t, err)
	require.Empty(t, problems)
	require.Contains(t, string(series), `millrace_group_lag_messages{group="g"} 1`)
	manual, err := os.ReadFile("../../docs/metrics.md")
	require.NoError(t, err)
	for line := range strings.Lines(string(series)) {
		if strings.HasPrefix(line, "# TYPE") {
			require.Contains(t, string(manual), "`"+strings.Fields(line)[2])
		}
	}
	c.do("DELETE groups/g", "")
	c.do("DELETE topics/t", "")

	var described []string
	for path, item := range spec.Paths.Map() {
		for method := range item.Operations() {
			described = append(described, method+" "+path)
		}
	}
	require.ElementsMatch(t, described, slices.Collect(maps.Keys(c.seen)))
}

func TestFates(t *testing.T) {
	c := startPlain(t)
	m := c.send("t?tag=a", "one")
	c.ack("t", "done", c.pull("t", `{"group": "done"}`)...)
	c.pull("t", `{"group": "busy", "hold": "1h"}`)
	c.pull("t", `{"group": "picky", "filter": "b"}`)
	letters := c.kill("t", "failing", 1)
	until(t, func() bool { return slices.Contains(c.fates(m), "failing dead") })
	require.Equal(t, []string{"busy leased", "done consumed", "failing dead", "picky filtered"}, c.fates(m))
	require.Equal(t, []string{"busy waiting", "done waiting", "failing waiting", "picky filtered"}, c.fates(c.send("t?tag=a", "two")))
	require.Equal(t, [2]string{m.ID, "t"}, [2]string{letters[0].ID, letters[0].Origin})

	for _, want := range []int64{1, 0} {
		require.Equal(t, want, ask[api.Done](c, "POST groups/failing/dead-letters/resend", `{"refs": ["`+letters[0].Ref+`"]}`).Messages)
	}
	require.Contains(t, c.fates(m), "failing retrying")
	again := c.pull("t", `{"group": "failing"}`)
	require.Equal(t, "one", again[0].Body)
	c.ack("t", "failing", again...)
	require.Contains(t, c.fates(m), "failing consumed")
}

func TestLettersThatAreSentAgainWaitForAPullOfTheirOwnTopic(t *testing.T) {
	c := startPlain(t)
	group, topics := strings.Repeat("g", 120), []string{"a", "b"}
	for i, topic := range topics {
		c.send(topic, "of "+topic)
		c.kill(topic, group, i+1)
	}
	require.EqualValues(t, 2, ask[api.Done](c, "POST groups/"+group+"/dead-letters/resend?all=true").Messages)
	for _, topic := range topics {
		again := c.pull(topic, `{"group": "`+group+`", "max": 10}`)
		require.Equal(t, []string{"of " + topic}, each(again, func(d api.Delivery) string { return d.Body }))
		c.ack(topic, group, again...)
	}
}

func TestFindingAndPaging(t *testing.T) {
	c := startPlain(t)
	c.do("PUT topics/t", `{"queues": 1}`)
	var bodies []string
	for i := range 45 {
		bodies = append(bodies, fmt.Sprintf("Body-%02d", i))
		c.send(fmt.Sprintf("t?key=k%d", i), bodies[i])
	}
	other, late := c.send("u?key=k7", "other"), c.send("u?key=k7&delay=1h", "late")
	for query, want := range map[string][]string{
		"topic=t&perPage=2&page=2": {"Body-42", "Body-41"}, "topic=t&perPage=20&page=2&sort=storedAt": bodies[20:40],
		"topic=t&perPage=20&page=3": {"Body-04", "Body-03", "Body-02", "Body-01", "Body-00"}, "topic=t&search=body-13": {"Body-13"},
		"topic=t&to=2020-01-01T00:00:00Z": nil, "key=k7": {"late", "other", "Body-07"}, "key=k7&topic=t": {"Body-07"}, "id=k7": nil,
		"id=" + other.ID: {"other"}, "id=" + late.ID: {"late"}, "key=" + other.Ref: {"other"}, "id=7F3A0C5B19E2D4480000000000000001": nil,
	} {
		require.Equal(t, want, previews(ask[messages](c, "GET messages?"+query)), query)
	}
	require.Equal(t, 45, ask[messages](c, "GET messages?topic=t&perPage=2").Total)
	require.Equal(t, []string{"late"}, previews(ask[messages](c, "GET delays?topic=u")))

	for i := range 3 {
		c.send("big", fmt.Sprint(i, strings.Repeat("x", 700<<10)))
	}
	require.Len(t, ask[messages](c, "GET messages?topic=big").Items, 3)
	topics := ask[api.Page[api.Topic]](c, "GET topics?sort=-messages&perPage=2")
	require.Equal(t, []string{"t", "big"}, each(topics.Items, func(t api.Topic) string { return t.Name }))
	require.Equal(t, 3, topics.Total)
}

func TestBadRequestsNameTheCause(t *testing.T) {
	c := startPlain(t)
	c.send("t", "x")
	for _, r := range [][3]string{
		{"GET topics?serch=a", "", "serch"}, {"GET topics?page=x", "", "page"}, {"GET topics?perPage=1001", "", "perPage"},
		{"GET messages", "", "give an id"}, {"GET messages/zz", "", "not a message's ref"}, {"PUT topics/t", `{"queus": 1}`, "queus"},
		{"PUT topics/t", `{"queues": 0}`, "1 to 1024"}, {"PUT topics/n", `{"pin": ["nowhere"]}`, "nowhere"}, {"PUT topics/a%20b", "", "letters"},
		{"POST topics/t/send", "", "empty"}, {"POST topics/%25DLQ%25g/send", "x", "broker's own"}, {"POST topics/t/send?property=RETRY_TOPIC=u", "x", "RocketMQ's own"},
		{"POST topics/t/pull", "", "group"}, {"POST topics/t/pull?group=g&wait=1h", "", "25s"}, {"POST topics/t/ack?group=g&receipts=1", "", "not a receipt"},
		{"POST groups/g/reset?to=yesterday", "", "earliest"}, {"POST groups/g/dead-letters/purge", "", "either all"},
		{"POST groups/g/reset?to=latest&preview", "", "is empty"}, {"POST groups/g/reset?to=latest&topic=", "", "is empty"},
		{"POST groups/g/dead-letters/purge?all=true&subject=", "", "is empty"}, {"PUT qmq/offline?subject=t&group=g&client=", "", "is empty"},
	} {
		c.refused(http.StatusBadRequest, r[0], r[1], r[2])
	}
	c.refused(http.StatusRequestEntityTooLarge, "POST topics/t/send", strings.Repeat("x", 4<<20+1), "4194304")
	c.refused(http.StatusMethodNotAllowed, "GET topics/t/pull?group=g", "", "use POST")
	c.refused(http.StatusNotFound, "POST groups/typo/pause", "", "no consumer group")
	c.refused(http.StatusNotFound, "GET topics/n", "", "no topic")
	require.Zero(t, ask[api.Page[api.Change]](c, "GET changes").Total)
}

func TestAFullDiskCanBeCleared(t *testing.T) {
	t.Parallel()
	disk := vfs.NewMem()
	c, _ := start(t, disk, func(c *config.Config) { c.Monitor.Enabled = false })
	for range 3 {
		c.send("t", "x")
	}
	letters := c.kill("t", "g", 3)
	c.send("t", "waits")
	disk.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 8 << 30, AvailBytes: 1 << 20})
	until(t, func() bool { return ask[api.Status](c, "GET status").Broker.Disk.Refusing })
	c.refused(http.StatusInsufficientStorage, "POST topics/t/send", "x", "disk is full")

	c.do("POST groups/g/pause", "")
	c.refused(http.StatusConflict, "POST topics/t/pull?group=g", "", "paused")
	c.do("POST groups/g/resume", "")
	require.EqualValues(t, 1, ask[api.Done](c, "POST groups/g/dead-letters/purge?refs="+letters[1].Ref).Messages)
	require.Equal(t, []api.Message{letters[0], letters[2]}, ask[messages](c, "GET groups/g/dead-letters").Items)
	require.EqualValues(t, 2, ask[api.Done](c, "POST groups/g/dead-letters/purge?all=true").Messages)
	require.Empty(t, ask[api.Page[api.DeadLetterQueue]](c, "GET dead-letters").Items)
	require.EqualValues(t, 1, ask[api.ResetPlan](c, "POST groups/g/reset?to=latest").Skipped)
	c.do("DELETE groups/g", "")
	require.Equal(t, 7, ask[api.Page[api.Change]](c, "GET changes").Total)
}

func TestEachUserSeesAndChangesOnlyTheirOwn(t *testing.T) {
	t.Parallel()
	shop := config.Scope{Topics: []string{"shop*"}, Groups: []string{"shop*"}}
	c, _ := start(t, vfs.NewMem(), func(c *config.Config) {
		c.Listen, c.Access.Users = "0.0.0.0", []config.User{
			{Key: "root", Secret: secret, Administrator: true}, {Key: "keeper", Secret: secret, Administer: shop},
			{Key: "member", Secret: secret, Send: shop.Topics, Consume: shop},
		}
	})
	root, keeper, member := c.as("root"), c.as("keeper"), c.as("member")
	hidden := root.send("bank?key=k", "secret")
	root.send("bank?delay=1h", "secret")
	member.send("shop?key=k", "open")
	root.kill("bank", "bank", 1)
	root.kill("bank", "shop-spy", 1)
	root.kill("shop", "shop", 1)

	for list := range strings.FieldsSeq("topics groups delays dead-letters messages?key=k messages?id=" + hidden.ID + " groups/shop-spy groups/shop-spy/dead-letters clients changes metrics") {
		require.NotContains(t, string(member.do("GET "+list, "")), "bank", list)
		c.refused(http.StatusUnauthorized, "GET "+list, "", "anonymous")
	}
	require.Zero(t, ask[messages](member, "GET groups/shop-spy/dead-letters?search=secret").Total)
	require.Equal(t, []string{"open"}, previews(ask[messages](member, "GET groups/shop/dead-letters")))
	require.Empty(t, ask[messages](keeper, "GET groups/shop/dead-letters").Items)
	member.refused(http.StatusNotFound, "GET messages/"+hidden.Ref+"/body", "", "no such message")
	for _, line := range []string{"GET topics/bank", "GET groups/bank", "GET messages?topic=bank", "POST topics/bank/send", "POST topics/bank/pull?group=shop", "POST topics/shop/ack?group=bank"} {
		member.refused(http.StatusForbidden, line, "", "may not")
	}
	for _, line := range []string{
		"PUT topics/%s?queues=9", "POST groups/%s/pause", "POST groups/%s/resume", "POST groups/%s/reset?to=earliest",
		"POST groups/%s/dead-letters/resend?all=true", "POST groups/%s/dead-letters/purge?all=true",
		"PUT qmq/offline?subject=shop&group=%s", "DELETE qmq/offline?subject=shop&group=%s", "DELETE groups/%s", "DELETE topics/%s",
	} {
		member.refused(http.StatusForbidden, fmt.Sprintf(line, "shop"), "", "may not administer")
		keeper.refused(http.StatusForbidden, fmt.Sprintf(line, "bank"), "", "may not administer")
		keeper.do(fmt.Sprintf(line, "shop"), "")
	}
	require.Equal(t, 10, ask[api.Page[api.Change]](root, "GET changes?search=keeper").Total)
}

func TestAnyMemberCoversTheClusterAndSaysWhatIsMissing(t *testing.T) {
	t.Parallel()
	a := clienttest.StartGroup(t, 3, func(c *config.Config) { c.Broker.Name = "a" })
	b := clienttest.StartGroup(t, 1, func(c *config.Config) { c.Broker.Name, c.Broker.Join = "b", []string{a[0].Peer} })[0]
	var c curl
	until(t, func() bool {
		return slices.ContainsFunc(a, func(s *clienttest.Server) bool {
			c = curl{t: t, address: s.HTTP}
			_, brokers := c.try("GET brokers", "")
			return ask[api.Status](c, "GET status").Role == "follower" && bytes.Count(brokers, []byte(`"state":"active"`)) == 2
		})
	})
	atB := curl{t: t, address: b.HTTP}
	require.Len(t, ask[api.Brokers](atB, "GET brokers").Groups[0].Members, 3)
	for range 2 {
		require.Equal(t, []string{"b"}, ask[api.TopicDetail](c, "PUT topics/t", `{"queues": 1, "pin": ["b"], "retryLimit": 5, "noSend": false}`).Pin)
	}
	require.Equal(t, 1, ask[api.Page[api.Change]](atB, "GET changes").Total)
	require.Equal(t, "b", c.send("t?key=k", "1").Broker)
	lifted := ask[api.TopicDetail](c, "PUT topics/t", `{"pin": [], "retryLimit": 0}`)
	require.Equal(t, [3]int{0, 0, 1}, [3]int{len(lifted.Pin), lifted.RetryLimit, lifted.WriteQueues})
	require.Equal(t, "a", c.send("t?key=k", "2").Broker)
	require.Equal(t, []string{"2", "1"}, previews(ask[messages](c, "GET messages?key=k")))

	c.ack("t", "g", append(c.pull("t", `{"group": "g", "wait": "20s"}`), c.pull("t", `{"group": "g", "wait": "20s"}`)...)...)
	require.EqualValues(t, 2, ask[api.ResetPlan](c, "POST groups/g/reset?to=earliest&preview=true").Repeated)
	require.Zero(t, ask[api.GroupDetail](atB, "GET groups/g").Lag)
	require.EqualValues(t, 1, ask[api.ResetPlan](c, "POST groups/g/reset?topic=t&queue=0&offset=0&broker=b").Repeated)
	c.do("POST groups/g/pause", "")
	atB.refused(http.StatusConflict, "POST topics/t/pull?group=g", "", "paused")
	require.EqualValues(t, 1, ask[api.Page[api.Group]](c, "GET groups").Items[0].Lag)

	b.Stop()
	topics := ask[api.Page[api.Topic]](c, "GET topics")
	require.EqualValues(t, 1, topics.Items[0].Messages)
	require.Equal(t, "b", topics.Missing[0].Broker)
}
