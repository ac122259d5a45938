package e2e

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// user returns the credentials in one of the generated Secrets.
func (s story) user(secret string) *url.Userinfo {
	key, password, _ := strings.Cut(s.kubectl("get", "secret", secret, "--output=go-template={{.data.key | base64decode}}:{{.data.secret | base64decode}}"), ":")
	return url.UserPassword(key, password)
}

// as returns the base URL of an object's Service, for a user that may be nil.
func (s story) as(user *url.Userinfo, object string) string {
	base, err := url.Parse(s.field(object, ".status.addresses.http"))
	require.NoError(s.t, err)
	base.User = user
	return base.String()
}

func (s story) asAdministrator(object string) string { return s.as(s.user("millrace-admin"), object) }

func (s story) useBrokerCredentials() {
	topic, nameServer, before := "payroll-"+s.id, s.nameServer(brokerGroup), s.containers(brokerPods)
	send := func(user string) error {
		_, err := s.client("paid", "send", nameServer, topic, user)
		return err
	}
	require.NoError(s.t, send(s.user("millrace-application").String()))
	require.ErrorContains(s.t, send(""), "closed to anonymous callers")
	require.ErrorContains(s.t, send("application:mistyped"), "the secret is wrong")

	s.patch(brokerGroup, fmt.Sprintf(`{"access": {"anonymous": {"topics": ["orders*", %q]}}}`, topic))
	s.eventually(func(t *assert.CollectT) { require.NoError(t, send("")) })
	s.wait("condition=Ready", brokerGroup)
	require.Equal(s.t, before, s.containers(brokerPods), "nothing restarts")
}

func (s story) useAnalyzerCredentials() {
	domain, application, before := "shop-"+s.id, s.user("millrace-application"), s.containers(analyzerPods)
	read := func(user *url.Userinfo) error {
		_, err := s.client("", "get", s.as(user, analyzerSet)+s.reportPath(domain))
		return err
	}
	require.ErrorContains(s.t, read(nil), "401")
	require.Error(s.t, read(application))

	s.patch(analyzerSet, fmt.Sprintf(`{"access": {"users": [{"key": "application", "reports": [%q]}]}}`, domain))
	s.useMinutePeriods()
	s.eventually(func(t *assert.CollectT) { require.NoError(t, read(application)) })
	s.wait("condition=Ready", analyzerSet)
	require.Equal(s.t, before, s.containers(analyzerPods), "nothing restarts")
}
