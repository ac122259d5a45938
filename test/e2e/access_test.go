package e2e

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"strconv"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/server"
)

// user returns the credentials in one of the generated Secrets.
func (s *story) user(secret string) *url.Userinfo {
	part := func(name string) string {
		value, err := base64.StdEncoding.DecodeString(s.field("secret/"+secret, ".data."+name))
		require.NoError(s.t, err)
		return string(value)
	}
	return url.UserPassword(part("key"), part("secret"))
}

// report asks the AnalyzerSet's Service. user may be nil.
func (s *story) report(user *url.Userinfo, domain string) (rows []server.Row, err error) {
	base, err := url.Parse(s.field(analyzerSet, ".status.addresses.http"))
	require.NoError(s.t, err)
	base.User = user
	output, err := s.client("", "report", base.String(), domain, s.start.Format(time.RFC3339))
	if err == nil {
		err = json.Unmarshal([]byte(output), &rows)
	}
	return rows, err
}

func (s *story) useCredentials() {
	application := s.user("millrace-application")
	send := func(user string) error {
		_, err := s.client("paid", "send", s.nameServer(), "payroll", user)
		return err
	}
	require.NoError(s.t, send(application.String()))
	require.ErrorContains(s.t, send(""), "closed to anonymous callers")
	require.ErrorContains(s.t, send("application:mistyped"), "the secret is wrong")
	for _, user := range []*url.Userinfo{nil, application} {
		_, err := s.report(user, domain)
		require.ErrorContains(s.t, err, "401")
	}

	pods := func() string {
		return s.kubectl("get", "pods", "--output=jsonpath={.items[*].metadata.uid} {..restartCount}")
	}
	before, start := pods(), time.Now()
	s.patch(brokerGroup, `{"access": {"anonymous": {"topics": ["orders*", "payroll"]}}}`)
	s.patch(analyzerSet, `{"access": {"users": [{"key": "application", "reports": ["shop"]}]}}`)
	s.patch(periodPolicy, `{"timeZone": "Asia/Shanghai"}`)
	s.eventually(func(t *assert.CollectT) {
		require.NoError(t, send(""))
		_, err := s.report(application, domain)
		require.NoError(t, err)
	})
	s.t.Logf("the pods had the change after %s", time.Since(start).Round(time.Second))
	s.wait("condition=Ready", brokerGroup, analyzerSet)
	require.Equal(s.t, before, pods(), "nothing restarts")
}

// mergeShards sends trees to each pod by its own address, so that none has them all.
func (s *story) mergeShards() {
	for _, pod := range []string{analyzerPod, "apm-analyzer-1"} {
		s.must(s.client("", "trees", s.field("pod/"+pod, ".status.podIP")+server.CATPort, domain, strconv.Itoa(batch)))
		s.trees += batch
	}
	s.checkReport()

	admin := s.user("millrace-admin")
	s.eventually(func(t *assert.CollectT) {
		flows, err := s.report(admin, "millrace")
		require.NoError(t, err)
		var sent int64
		for _, row := range flows {
			if row.Type == "MQ.Send" && row.Name == s.orders.topic {
				sent += row.Count
			}
		}
		require.GreaterOrEqual(t, sent, int64(len(s.orders.confirmed)), "the broker's flows reach the AnalyzerSet")
	})
}
