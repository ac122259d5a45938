package manage_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/web/api"
)

var (
	specification = sync.OnceValues(func() (*openapi3.T, error) { return openapi3.NewLoader().LoadFromFile("../web/openapi.json") })
	// operations finds a request's place in the specification.
	operations = sync.OnceValue(func() *http.ServeMux {
		mux := http.NewServeMux()
		spec, _ := specification()
		for path, item := range spec.Paths.Map() {
			for method := range item.Operations() {
				mux.Handle(method+" "+path, http.NotFoundHandler())
			}
		}
		return mux
	})
)

// curl is a caller of one server, who holds every answer against openapi.json.
type curl struct {
	t             testing.TB
	address, user string
	// seen, if set, gathers the operations that have succeeded.
	seen map[string]bool
}

func (c curl) as(user string) curl {
	c.user = user
	return c
}

// try takes a line such as "GET topics?page=2".
func (c curl) try(line, body string) (int, []byte) {
	c.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(c.t.Context(), method, "http://"+c.address+"/api/v1/"+path, strings.NewReader(body))
	require.NoError(c.t, err)
	if c.user != "" {
		request.SetBasicAuth(c.user, secret)
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(c.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	require.NoError(c.t, err)

	spec, err := specification()
	require.NoError(c.t, err)
	_, pattern := operations().Handler(request)
	if pattern == "" {
		require.GreaterOrEqual(c.t, response.StatusCode, 400, "%s is not described", line)
		return response.StatusCode, answer
	}
	responses := spec.Paths.Value(strings.Fields(pattern)[1]).GetOperation(method).Responses
	described := responses.Status(response.StatusCode)
	if described == nil {
		described = responses.Default()
	} else if c.seen != nil {
		c.seen[pattern] = true
	}
	if media := described.Value.Content["application/json"]; media != nil {
		var value any
		require.NoError(c.t, json.Unmarshal(answer, &value), "%s: %s", line, answer)
		require.NoError(c.t, media.Schema.Value.VisitJSON(value), line)
	}
	return response.StatusCode, answer
}

func (c curl) do(line, body string) []byte {
	c.t.Helper()
	code, answer := c.try(line, body)
	require.Less(c.t, code, 300, "%s: %s", line, answer)
	return answer
}

func (c curl) refused(code int, line, body, cause string) {
	c.t.Helper()
	got, answer := c.try(line, body)
	require.Equal(c.t, code, got, "%s: %s", line, answer)
	require.Contains(c.t, string(answer), cause, line)
}

func ask[T any](c curl, line string, body ...string) (answer T) {
	c.t.Helper()
	require.NoError(c.t, json.NewDecoder(bytes.NewReader(c.do(line, strings.Join(body, "")))).Decode(&answer))
	return answer
}

func (c curl) send(topic, body string) api.Message {
	c.t.Helper()
	topic, query, _ := strings.Cut(topic, "?")
	return ask[api.Message](c, "POST topics/"+topic+"/send?"+query, body)
}

func (c curl) pull(topic, request string) []api.Delivery {
	c.t.Helper()
	return ask[api.Pulled](c, "POST topics/"+topic+"/pull", request).Messages
}

func (c curl) ack(topic, group string, deliveries ...api.Delivery) {
	c.t.Helper()
	ack := api.Ack{Group: group}
	for _, d := range deliveries {
		ack.Receipts = append(ack.Receipts, d.Receipt)
	}
	body, _ := json.Marshal(ack)
	require.EqualValues(c.t, len(deliveries), ask[api.Done](c, "POST topics/"+topic+"/ack", string(body)).Messages)
}

// kill lets a group's leases run out until it has so many dead letters.
func (c curl) kill(topic, group string, letters int) []api.Message {
	c.t.Helper()
	c.do("PUT topics/"+topic, `{"retryLimit": 1}`)
	var page api.Page[api.Message]
	until(c.t, func() bool {
		c.pull(topic, `{"group": "`+group+`", "max": 100, "hold": "1ms"}`)
		page = ask[api.Page[api.Message]](c, "GET groups/"+group+"/dead-letters")
		return page.Total >= letters
	})
	return page.Items
}

func until(t testing.TB, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(40 * time.Second); !done(); time.Sleep(20 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "it did not happen in time")
	}
}

func each[T, F any](rows []T, field func(T) F) (fields []F) {
	for _, row := range rows {
		fields = append(fields, field(row))
	}
	return fields
}

func previews(p api.Page[api.Message]) []string {
	return each(p.Items, func(m api.Message) string { return m.Preview })
}

func (c curl) fates(m api.Message) []string {
	return each(ask[api.MessageDetail](c, "GET messages/"+m.Ref).Fates, func(f api.Fate) string { return f.Group + " " + f.State })
}
