package qmq_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/protocol/qmq/wire"
)

const secret = "a secret that is long enough"

func exposed(c *config.Config) {
	c.Listen = "0.0.0.0"
	c.Access.Anonymous.Topics = []string{"open.*", "TRANS_*"}
	c.Access.Users = []config.User{
		{Key: "root", Secret: secret, Administrator: true},
		{Key: "billing", Secret: secret, Consume: config.Scope{Topics: []string{"*"}, Groups: []string{"billing"}}},
	}
}

func TestOnlyWhatIsOpenByNameCanBeReached(t *testing.T) {
	s := newServer(t, exposed)
	p := s.dial()
	open := s.consumer("open.a", "g", "c")
	p.send(message("open.a", "a"), message("%RETRY%open.a%g", "b"), message("%DEAD_RETRY%open.a%g", "c"))
	require.Equal(t, []string{"a"}, ids(open.pull()))

	for _, m := range []wire.Message{
		message("closed", "m"), message("%RETRY%closed%g", "m"), message("%DEAD_RETRY%closed%g", "m"), message("%RETRY%open.a%billing", "m"),
		message("open.a", "m", "qmq_times=2", "qmq_consumerGroupName=billing", "qmq_scheduleReceiveTime=1"),
	} {
		results := p.results(p.encode(m))
		require.Len(t, results, 1, "%s", m.Subject)
		require.Equal(t, wire.Blocked, results[0].Verdict)
		require.Contains(t, results[0].Remark, "access.anonymous")
	}
	for _, named := range [][2]string{
		{"closed", "g"}, {"TRANS_CHECK_MAX_TIME_TOPIC", "g"}, {"%RETRY%closed%g", "g"}, {"open.a", "billing"}, {"open.a", "billing@10.0.0.1"},
		{"%DEAD_RETRY%open.a%billing", "g"}, {"%RETRY%billing", "g"}, {"%DLQ%billing", "g"}, {"%DLQ%g@closed", "g"},
	} {
		c := s.consumer(named[0], named[1], "c")
		require.NotEmpty(t, c.refresh().Brokers)
		require.Equal(t, wire.Failure, c.ack(0, 0), named)
		asked := s.clock.Now()
		c.ask(2500 * time.Millisecond)
		require.Equal(t, wire.Failure, c.await(100*time.Millisecond).Code, named)
		require.GreaterOrEqual(t, s.clock.Since(asked), 2500*time.Millisecond, "an early error makes a listener spin")
	}
	_, status := s.http("GET", "/api/v1/status", "root", secret)
	require.Contains(t, status, `"groups":1`, "a stranger's registration subscribes nothing")
}

func TestASubjectNeverLeadsToARocketMQGroupsRetries(t *testing.T) {
	s := newServer(t)
	s.sendByRocketMQ("%RETRY%ns%g", 0, "DELAY\x011\x02RETRY_TOPIC\x01closed", []byte("private"))
	c := s.consumer("%RETRY%ns%g", "g", "c")
	c.send(message("%RETRY%ns%g", "own"))
	require.Equal(t, []string{"own"}, ids(c.next(time.Second)))
}

func TestOfflineAndOnline(t *testing.T) {
	s := newServer(t, exposed)
	const path = "/api/v1/qmq/offline?subject=open.a&group=g.1"
	change := func(want int, method, path string, login ...string) {
		t.Helper()
		status, body := s.http(method, path, login...)
		require.Equal(t, want, status, body)
	}
	one, two := s.consumer("open.a", "g.1", "one"), s.consumer("open.a", "g.1", "two")
	stamp := one.refresh().Stamp
	change(http.StatusUnauthorized, "PUT", path)
	change(http.StatusForbidden, "PUT", path, "billing", secret)
	change(http.StatusForbidden, "GET", path, "billing", secret)
	change(http.StatusBadRequest, "PUT", path+"&clientId=one", "root", secret)
	change(http.StatusBadRequest, "PUT", "/api/v1/qmq/offline?subject=open.a", "root", secret)
	require.False(t, one.refresh().Offline)

	change(http.StatusNoContent, "PUT", path+"&client=one", "root", secret)
	s.restart()
	one.conn, two.conn = s.dial(), s.dial()
	require.True(t, one.refresh().Offline)
	require.GreaterOrEqual(t, one.refresh().Stamp, stamp)
	require.False(t, two.refresh().Offline)
	_, list := s.http("GET", "/api/v1/qmq/offline", "root", secret)
	require.JSONEq(t, `{"consumers": [{"topic": "open|a", "group": "g|1", "client": "one"}]}`, list)

	change(http.StatusNoContent, "PUT", path, "root", secret)
	two.send(message("open.a", "kept"))
	two.ask(0)
	require.Equal(t, wire.NoMessage, two.await(100*time.Millisecond).Code, "before it has heard")
	change(http.StatusNoContent, "DELETE", path, "root", secret)
	require.True(t, one.refresh().Offline)
	require.Equal(t, []string{"kept"}, ids(two.pull()))
}
