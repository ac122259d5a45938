package browser

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/cat"
	"github.com/millrace/millrace/test/internal/server"
)

func TestDemo(t *testing.T) {
	t.Parallel()
	s := start(t, "--demo")
	s.await("/alerts", "PaymentsFailing")
	s.await("/dead-letters?group=mailer", "order-1100")
	s.await("/api/v1/reports/business?domain=checkout&to="+time.Now().Add(-23*time.Hour-10*time.Minute).UTC().Format(time.RFC3339), `"partial":false,"rows":[{`)
	b := newTab(t, s)
	step := func(name string, run func()) {
		t.Run(name, func(sub *testing.T) {
			b.T = sub
			run()
		})
	}

	step("every page has something", func() {
		pages := b.crawl("full", "/reports/business?domain=checkout", "/reports/matrix?domain=checkout", "/group?name=warehouse", "/topic?name=emails",
			"/messages?topic=orders", "/messages?key=order-1025", "/delays?topic=review-reminders", "/dead-letters?group=mailer", "/reports/event?domain=storefront",
			"/reports/top?domain=payment", "/reports/dependency?domain=checkout&compare=day", "/")
		for report := range strings.FieldsSeq("transaction event problem heartbeat business cross dependency matrix storage top state") {
			require.Contains(b, pages, "/reports/"+report+" domain")
		}
		for kind, text := range pages {
			require.NotContains(b, text, "Nothing in this range", kind)
		}
		require.Contains(b, pages["/delays"], "review-reminders")
		require.Contains(b, pages["/clients"], "warehouse")
		require.Contains(b, pages["/reports/dependency"], "emails")
		require.Regexp(b, `Calls by duration`, pages["/reports/transaction domain type row"])
		require.Regexp(b, `[+−]\d+%`, pages["/reports/transaction domain compare"])
	})
	step("every report has charts, and compares with the day before", func() {
		views := strings.Fields("dependency? storage? top? state? problem?domain=payment top?domain=payment")
		for report := range strings.FieldsSeq("transaction event heartbeat business cross dependency matrix storage state") {
			views = append(views, report+"?domain=checkout")
		}
		for _, view := range views {
			page, err := s.call(http.MethodGet, "/reports/"+view+"&compare=day", "")
			require.NoError(b, err)
			require.Contains(b, page, `class="spot"`, view)
			require.Regexp(b, `>(Rate|Mean) change<`, page, view)
		}
	})
	step("from a spike to its stack trace in two clicks", func() {
		b.open("/")
		b.click(`(//article[h3/a="payment"]//*[@class="spot"])[last()-2]`)
		require.Regexp(b, `At .*\d\d:\d\d`, b.text("th[aria-sort]"))
		b.click(`//tr[contains(., "GatewayTimeoutException")]//a[.="failed"]`)
		require.Contains(b, b.text("section > pre"), "支付网关超时")
		require.Contains(b, b.text("section > pre"), "BankClient.java:88")
		require.Equal(b, "storefront\ncheckout\npayment", b.text(".tree b"))
		id := b.text("h1")
		b.open("/cat/r/m/" + id)
		require.Equal(b, id, b.text("h1"))
	})
	step("find a message and send its dead letter again", func() {
		b.open("/messages")
		b.fill("key", "order-1025")
		b.press("Find")
		b.click(`(//tr[td="emails"]//a)[last()]`)
		require.Contains(b, b.text("section > pre"), `"number":1025`)
		require.Regexp(b, `mailer\s+dead`, b.text("tbody"))

		b.open("/dead-letters?group=mailer")
		b.click(`//tr[td="order-1025"]//button`)
		require.Equal(b, "Sent 1 dead letter again.", b.text(".notice"))
		require.NotContains(b, b.text("tbody"), "order-1025")
		require.Contains(b, b.text("tbody"), "order-1050")
		b.press("Purge all")
		b.press("Purge them")
		require.NotContains(b, b.text("main"), "order-1050")
	})
	step("pause, skip and resume a group", func() {
		b.open("/groups")
		require.True(b, strings.HasPrefix(b.text("tbody"), "warehouse"), "the group that lags is first")
		b.press("warehouse")
		b.press("Pause")
		b.press("Pause")
		require.Equal(b, "paused", b.text("h1 .badge"))
		b.press("Skip the backlog")
		require.Regexp(b, `Skipped for good\s+\d\d`, b.text(".stats"))
		b.press("Reset the group")
		require.Regexp(b, `It skips \d\d+ messages`, b.text(".notice"))
		b.press("Resume")
		b.press("Resume")
		require.Empty(b, b.text("h1 .badge"))
		b.open("/changes")
		require.Regexp(b, `(?s)resume.*warehouse.*pause.*warehouse.*purge.*mailer`, b.text("tbody"))
		b.photograph("full changes")
	})
	step("pickers", func() {
		b.open("/reports/transaction?domain=payment")
		all := b.text("tbody")
		require.Equal(b, http.StatusOK, b.load(chromedp.SendKeys(`//select[@name="machine"]`, "1")))
		require.Contains(b, evaluate[string](b, "location.search"), "machine=192.0.2.")
		require.NotEqual(b, all, b.text("tbody"))
		b.press("Type")
		require.Equal(b, "Bank\nSQL\nService\nSystem", b.text("td:first-child"))
	})
}

func TestEmptyServer(t *testing.T) {
	t.Parallel()
	pages := newTab(t, start(t)).crawl("empty", "/", "/reports/transaction?domain=shop", "/messages?key=x")
	require.Contains(t, pages["/"], "millrace run --demo")
	require.Contains(t, pages["/topics"], "millrace send")
	require.Contains(t, pages["/reports/transaction domain"], "Cat.newTransaction")
}

func TestNamesAndBodiesStayText(t *testing.T) {
	t.Parallel()
	const markup = `"'></title></pre></svg><img src=x onerror=alert(1)><script>alert(2)</script>&amp;中文`
	s, escaped := start(t), url.QueryEscape(markup)
	s.report(request(markup, markup, 1, time.Now(), true), cat.Tree{Domain: markup, Index: 2, At: time.Now(), Root: cat.Heartbeat{Extension: "<img>", Reading: "<img>", Value: 1}})
	word := url.QueryEscape(strings.ReplaceAll(markup, " ", "/"))
	for _, delay := range []string{"", "&delay=1h"} {
		s.must(http.MethodPost, "/api/v1/topics/pages/send?tag="+word+"&key="+word+"&property=note%3D"+escaped+delay, markup)
	}
	s.must(http.MethodPost, "/api/v1/topics/pages/pull", `{"group": "readers"}`)
	s.await("/domains", "onerror")

	pages := newTab(t, s).crawl("markup", "/", "/messages?topic=pages", "/messages?key="+escaped, "/topics?q="+escaped, "/topic?name=pages")
	for _, kind := range []string{
		"/", "/domains", "/reports/transaction domain type row", "/reports/problem domain", "/reports/business domain", "/reports/dependency",
		"/trace id", "/topics", "/messages topic", "/message", "/delays",
	} {
		require.Contains(t, pages[kind], markup, kind)
	}
}

func TestForeignPagesChangeNothing(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.must(http.MethodPost, "/api/v1/topics/orders/send", "hello")
	s.must(http.MethodPost, "/api/v1/topics/orders/pull", `{"group": "billing"}`)
	foreign := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><form method="post" action="%[1]s/group/pause?group=billing"><button id="console">Win</button></form>
			<form method="post" action="%[1]s/api/v1/topics/orders/send"><input name="a"><button id="api">Win</button></form>`, s.url)
	}))
	defer foreign.Close()

	b := newTab(t, s)
	for _, button := range []string{"console", "api"} {
		b.load(chromedp.Navigate(foreign.URL))
		require.Equal(t, http.StatusForbidden, b.load(chromedp.Click("#"+button)), button)
	}
	require.Equal(t, http.StatusForbidden, b.load(chromedp.Navigate("http://rebound.test"+server.HTTPPort+"/groups")))
	b.open("/group?name=billing")
	require.Empty(t, b.text("h1 .badge"))
	b.open("/topic?name=orders")
	require.Regexp(t, `^Messages\s+1\s`, b.text(".stats"))
}
