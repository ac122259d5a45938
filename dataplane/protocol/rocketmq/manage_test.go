package rocketmq_test

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/web/api"
)

// overHTTP makes a request of the HTTP API, which must succeed.
func overHTTP[T any](s *server, method, path string) (answer T) {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+loopback(s.node.Addresses().HTTP).String()+"/api/v1/"+path, nil)
	require.NoError(s.t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	require.Equal(s.t, http.StatusOK, response.StatusCode, path)
	require.NoError(s.t, json.NewDecoder(response.Body).Decode(&answer))
	return answer
}

func TestChangesByToolsAreListed(t *testing.T) {
	s := newServer(t)
	c := s.dial()
	c.ok(putTopic("t", 1, 6))
	c.expect(wire.InvalidParameter, putTopic("t", 0, 6))
	c.ok(putGroup(`{"groupName":"g","consumeEnable":false}`))
	c.ok(toolRequest(wire.InvokeBrokerToResetOffset, "t"))
	c.ok(toolRequest(wire.DeleteSubscriptionGroup, "t"))
	c.ok(toolRequest(wire.DeleteTopicInBroker, "t"))
	c.ok(request{code: wire.UpdateBrokerConfig, body: []byte("brokerPermission=6")})
	value := request{code: wire.PutKVConfig, fields: fields{"namespace": "ORDER_TOPIC_CONFIG", "key": "t", "value": "v"}}
	c.ok(value)
	c.ok(value.as(wire.GetKVConfig))
	c.ok(value.as(wire.DeleteKVConfig))
	var listed []string
	for _, change := range overHTTP[api.Page[api.Change]](s, http.MethodGet, "changes").Items {
		require.Equal(t, "127.0.0.1", change.Address)
		listed = append(listed, change.Action+" "+change.Group+"/"+change.Topic)
	}
	require.ElementsMatch(t, []string{"set topic /t", "set group g/", "reset group g/t", "delete group g/", "delete topic /t", "set broker /", "set value /t", "delete value /t"}, listed)
}

func TestTheAPIListsAClientAndFindsAnOffsetID(t *testing.T) {
	s := newServer(t)
	c := s.dial()
	id := field(c.ok(send("t", "sought", "UNIQ_KEY", "its own")), "msgId")
	c.ok(send("t", "another"))
	found := overHTTP[api.Page[api.Message]](s, http.MethodGet, "messages?id="+id).Items
	require.Len(t, found, 1)
	require.Equal(t, "sought", found[0].Preview)

	c.ok(heartbeat("host@1", pushConsumer("t", "")))
	clients := overHTTP[api.Page[api.Client]](s, http.MethodGet, "clients?group=g").Items
	require.Len(t, clients, 1)
	require.Equal(t, []string{"host@1", api.RoleConsumer, "t"}, append([]string{clients[0].ID, clients[0].Role}, clients[0].Topics...))
	require.Empty(t, overHTTP[api.Page[api.Client]](s, http.MethodGet, "clients?group=h").Items)
}

func TestATopicsRetryLimitLowersAPushConsumers(t *testing.T) {
	s := newServer(t)
	c := s.dial()
	overHTTP[api.TopicDetail](s, http.MethodPut, "topics/t?retryLimit=1")
	c.ok(send("t", "poison"))
	c.ok(sendBack(c.record("t", 0).Locator).with(fields{"maxReconsumeTimes": 16}))
	c.ok(sendBack(s.arrival(c, "%RETRY%g", 0).Locator).with(fields{"maxReconsumeTimes": 16}))
	require.Equal(t, []string{"poison"}, c.read(pull("%DLQ%g", 0)))
}
