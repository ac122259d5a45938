package web_test

import (
	"encoding/base64"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/web"
	"github.com/millrace/millrace/dataplane/web/api"
)

type page struct {
	code     int
	location string
	cookies  []*http.Cookie
	body     string
}

// browse posts the form, if there is one, and follows no redirect. Headers come as names and values.
func browse(t *testing.T, addr, path string, form url.Values, headers ...string) page {
	t.Helper()
	method := http.MethodGet
	if form != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequest(method, "http://"+addr+path, strings.NewReader(form.Encode()))
	require.NoError(t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultTransport.RoundTrip(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return page{response.StatusCode, response.Header.Get("Location"), response.Cookies(), string(body)}
}

func noAlerts(o *web.Options) { o.Alerts = func() api.Alerts { return api.Alerts{} } }

func TestSignIn(t *testing.T) {
	users := []config.User{{Key: "ann", Secret: "ann's secret", Reports: []string{"shop"}}, {Key: "bob", Secret: "ann's secret", Reports: []string{"pay"}}}
	policy := access.NewPolicy(netip.IPv4Unspecified(), config.Access{Users: users})
	addr := serve(t, func(o *web.Options) { noAlerts(o); o.Policy = policy })
	const report = "/reports/transaction?domain=shop"
	signIn := func(key, secret, next string) page {
		return browse(t, addr, "/sign-in", url.Values{"key": {key}, "secret": {secret}, "next": {next}})
	}
	for _, path := range []string{"/", "/domains", "/alerts", "/trace", "/trace?id=x", report} {
		require.Equal(t, "/sign-in?next="+url.QueryEscape(path), browse(t, addr, path, nil).location)
	}
	wrong := signIn("ann", "guess", report)
	require.Equal(t, 403, wrong.code)
	require.Empty(t, wrong.cookies)

	ann := signIn("ann", "ann's secret", report)
	require.Equal(t, report, ann.location)
	require.True(t, ann.cookies[0].HttpOnly)
	cookie := ann.cookies[0].Name + "=" + ann.cookies[0].Value
	require.Contains(t, browse(t, addr, report, nil, "Cookie", cookie).body, "type=URL")
	for _, forged := range []string{strings.Replace(cookie, "=", "=A", 1), "millrace-session=ann", "millrace-session=.00.00"} {
		require.Equal(t, 303, browse(t, addr, "/domains", nil, "Cookie", forged).code, forged)
	}

	bob := signIn("bob", "ann's secret", "").cookies[0]
	require.Equal(t, 403, browse(t, addr, report, nil, "Cookie", bob.Name+"="+bob.Value).code)
	require.NotContains(t, browse(t, addr, "/domains", nil, "Cookie", bob.Name+"="+bob.Value).body, "domain=shop")

	for _, elsewhere := range []string{"//evil.test", `/\evil.test`, "/\t/evil.test", "https://evil.test", "/./\\evil.test"} {
		require.Equal(t, "/", signIn("ann", "ann's secret", elsewhere).location, elsewhere)
	}
	require.Negative(t, browse(t, addr, "/sign-out", url.Values{}, "Cookie", cookie).cookies[0].MaxAge)
	require.Equal(t, 303, browse(t, addr, report, nil, "Cookie", cookie).code, "a copy of the cookie is signed out too")

	require.Equal(t, 200, browse(t, addr, "/domains", nil, "Cookie", bob.Name+"="+bob.Value).code)
	users[1].Secret = "a new secret"
	policy.Update(config.Access{Users: users})
	require.Equal(t, 303, browse(t, addr, "/domains", nil, "Cookie", bob.Name+"="+bob.Value).code)
}

func TestWrongCredentialsAreRefusedWhereNoneAreNeeded(t *testing.T) {
	addr := serve(t, func(o *web.Options) {
		o.Policy = access.NewPolicy(netip.IPv4Unspecified(), config.Access{
			Users: []config.User{{Key: "ann", Secret: "ann's secret", Reports: []string{"*"}}}, Anonymous: config.Anonymous{Reports: []string{"*"}},
		})
	})
	const report = "/reports/transaction?domain=shop"
	require.Equal(t, 200, browse(t, addr, report, nil).code)
	for credentials, code := range map[string]int{"ann:ann's secret": 200, "ann:guess": 401, "bob:guess": 401} {
		got := browse(t, addr, report, nil, "Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(credentials)))
		require.Equal(t, code, got.code, credentials)
		require.Equal(t, code == 200, strings.Contains(got.body, "type=URL"), credentials)
	}
}

func TestForeignPagesAreRefused(t *testing.T) {
	addr := serve(t, noAlerts)
	for _, path := range []string{"/sign-out", "/api/v1/status"} {
		for _, headers := range [][]string{
			{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://evil.test"}, {"Origin", "null"},
			{"Host", "rebound.test", "Origin", "http://rebound.test", "Sec-Fetch-Site", "same-origin"},
		} {
			require.Equal(t, 403, browse(t, addr, path, url.Values{}, headers...).code, "%s %v", path, headers)
		}
	}
	require.Equal(t, 403, browse(t, addr, "/", nil, "Host", "rebound.test").code)
	require.Equal(t, 303, browse(t, addr, "/sign-out", url.Values{}, "Origin", "http://"+addr).code)
	require.Equal(t, 200, browse(t, addr, "/", nil, "Sec-Fetch-Site", "cross-site").code, "a shared link")

	exposed := serve(t, func(o *web.Options) {
		o.Policy = access.NewPolicy(netip.IPv4Unspecified(), config.Access{Anonymous: config.Anonymous{Reports: []string{"*"}}})
	})
	require.Equal(t, 200, browse(t, exposed, shop, nil, "Host", "apm.svc").code)
	require.Equal(t, 401, browse(t, exposed, shop, nil, "Host", "rebound.test", "Origin", "http://rebound.test").code)
}

func TestConsoleTakesOddParameters(t *testing.T) {
	addr := serve(t, noAlerts)
	const report = "/reports/transaction?domain=shop&type=URL"
	for _, x := range []exchange{
		{path: report + "&sort=-nothing&offset=99999999999999", code: 200, contains: "/shop/page-0"},
		{path: report + "&offset=-5&q=PAGE", code: 200, contains: "/shop/page-0"},
		{path: report + "&q=absent", code: 200, contains: "Nothing matches"},
		{path: report + "&range=30d&compare=day", code: 200, contains: "up to a week"},
		{path: report + "&range=7d&compare=day", code: 200, contains: "<svg"},
		{path: report + "&from=1970-01-01T00:00&to=9999-01-01T00:00", code: 200, contains: "/shop/page-0"},
		{path: report + "&from=2030-01-01T00:00&to=2030-01-01T01:00", code: 200, contains: "Nothing in this range"},
		{path: report + "&from=yesterday", code: 400, contains: "2027-01-02T15:04"},
		{path: report + "&from=2027-01-02T12:00&to=2027-01-02T11:00", code: 400, contains: "before"},
		{path: "/reports/tx?domain=shop", code: 404, contains: "no report"},
		{path: "/topics", code: 404, contains: "no page"},
	} {
		x.check(t, addr)
	}
}
