package browser

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/need"
)

// tab is a browser with one page. Its selectors are XPath.
type tab struct {
	*testing.T
	site site
	ctx  context.Context
}

func newTab(t *testing.T, s site) *tab {
	path, err := exec.LookPath("chromium")
	need.Met(t, "Chromium", err)
	// Chromium's sandbox does not start as root, and only this test's own servers are visited.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.NoSandbox, chromedp.DisableGPU, chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("host-resolver-rules", "MAP rebound.test "+s.host+", MAP * ~NOTFOUND, EXCLUDE 127.*"))
	ctx, cancel := context.WithTimeout(context.Background(), 5*patience)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	require.NoError(t, chromedp.Do(ctx, chromedp.EmulateViewport(1360, 760)))
	return &tab{t, s, ctx}
}

// load does what leads to another page, and returns its status.
func (b *tab) load(steps ...chromedp.Action[chromedp.Void]) int {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	response, err := chromedp.RunResponse(ctx, steps...)
	require.NoError(b, err)
	return int(response.Status)
}

func (b *tab) open(path string) {
	b.Helper()
	require.Equal(b, http.StatusOK, b.load(chromedp.Navigate(b.site.url+path)), "%s: %s", path, b.text("main"))
}

func (b *tab) click(selector string) {
	b.Helper()
	require.Equal(b, http.StatusOK, b.load(chromedp.Click(selector)), "%s: %s", selector, b.text("main"))
}

// press clicks the first link or button with a text.
func (b *tab) press(text string) {
	b.Helper()
	b.click(fmt.Sprintf(`(//main//*[self::a or self::button][.=%q])[1]`, text))
}

func (b *tab) fill(name, value string) {
	b.Helper()
	require.NoError(b, chromedp.Do(b.ctx, chromedp.SendKeys(fmt.Sprintf(`//input[@name=%q]`, name), value)))
}

func evaluate[T any](b *tab, script string) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script))
	require.NoError(b, err)
	return value
}

// text returns what a person can read in the elements that a CSS selector finds.
func (b *tab) text(css string) string {
	b.Helper()
	return evaluate[string](b, fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.innerText).join("\n")`, css))
}

// kindOf tells apart the links that lead to different layouts.
func kindOf(link *url.URL) string {
	kind := []string{link.Path}
	for _, name := range []string{"domain", "type", "row", "at", "id", "topic", "group", "key"} {
		if link.Query().Has(name) {
			kind = append(kind, name)
		}
	}
	if link.Query().Has("compare") && link.Path == "/reports/transaction" {
		kind = append(kind, "compare")
	}
	if link.Query().Get("to") == "latest" {
		kind = append(kind, "skip")
	}
	return strings.Join(kind, " ")
}

// crawl visits a page of every kind that can be reached from some, and returns the text of each.
func (b *tab) crawl(name string, paths ...string) map[string]string {
	texts, messages := map[string]string{}, chromedp.Console(b.ctx)
	for ; len(paths) > 0; paths = paths[1:] {
		link, err := url.Parse(paths[0])
		require.NoError(b, err)
		kind := kindOf(link)
		if _, seen := texts[kind]; seen {
			continue
		}
		b.open(paths[0])
		texts[kind] = b.text("main")
		require.Zero(b, evaluate[int](b, `document.querySelectorAll("main img, main script, main [style]").length`), "%s has markup from a name", link)
		require.True(b, evaluate[bool](b, `document.documentElement.scrollWidth <= innerWidth`), "%s is wider than the window", link)
		require.NotRegexp(b, `NaN|\+Inf|%!|ZgotmplZ`, texts[kind], link)
		paths = append(paths, evaluate[[]string](b, `[...document.querySelectorAll("a")].map(a => a.getAttribute("href"))`)...)
		b.photograph(name + " " + kind)
	}
	// A breach of the Content-Security-Policy, a script's error or a missing file would come before this.
	const end = "the end"
	evaluate[bool](b, fmt.Sprintf("console.log(%q), true", end))
	for message, err := range messages {
		require.NoError(b, err)
		require.Equal(b, end, message.Text, message.URL)
		break
	}
	return texts
}

func (b *tab) photograph(name string) {
	if *screenshots == "" {
		return
	}
	require.NoError(b, os.MkdirAll(*screenshots, 0o750))
	name = strings.Trim(regexp.MustCompile(`\W+`).ReplaceAllString(name, "-"), "-")
	for _, theme := range []string{"dark", "light"} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}}})
		require.NoError(b, err)
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		require.NoError(b, err)
		require.NoError(b, os.WriteFile(filepath.Join(*screenshots, theme+"-"+name+".png"), picture, 0o600))
	}
}
