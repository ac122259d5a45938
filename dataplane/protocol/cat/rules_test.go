package cat_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/protocol/cat"
)

func TestTheFirstRuleForADomainSamplesOrBlocksIt(t *testing.T) {
	router := cat.NewRouter(cat.RouterOptions{Advertise: "192.0.2.1", CATPort: 2280})
	ask := func(query string) io.Reader {
		recorder, raw := httptest.NewRecorder(), new(bytes.Buffer)
		router.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/cat/s/router?"+query, nil))
		require.NoError(t, recorder.Result().Write(raw))
		return raw
	}
	router.SetRules([]config.RouterRule{
		{Domains: []string{"shop-pay"}},
		{Domains: []string{"shop-*"}, Sample: new(0.05)},
		{Domains: []string{"zero"}, Sample: new(0.0)},
		{Domains: []string{"noisy", "test-*"}, Block: true},
	})
	for domain, want := range map[string][2]string{
		"shop-pay": {"1.0", "false"}, "shop-web": {"0.05", "false"}, "zero": {"0.0001", "false"}, "test-1": {"1.0", "true"}, "bank": {"1.0", "false"},
	} {
		settings := map[string]string{"routers": "192.0.2.1:2280;", "sample": want[0], "block": want[1]}
		require.Subset(t, readAsC(t, ask("op=json&domain="+domain)), settings)
		require.Subset(t, readXML(t, ask("op=xml&domain="+domain)), settings)
		require.Equal(t, map[string]string{"routers": "192.0.2.1:2280;", "blocked": want[1]}, readAsJava4(t, ask("op=json&token=null&domain="+domain)))
		require.Equal(t, "192.0.2.1:2280;", string(readBody(t, ask("domain="+domain))))
	}
	router.SetRules(nil)
	require.Equal(t, "false", readXML(t, ask("op=xml&domain=noisy"))["block"])
}
