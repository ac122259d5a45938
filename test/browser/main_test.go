// Package browser uses the console of real servers in Chromium.
package browser

import (
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/cat"
	"github.com/millrace/millrace/test/internal/loopback"
	"github.com/millrace/millrace/test/internal/server"
)

var screenshots = flag.String("screenshots", "", "`DIR` for a picture of every page, light and dark")

const patience = time.Minute

// scratch holds the build.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "millrace-browser-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

var millraceBinary = sync.OnceValues(func() (string, error) { return server.Binary(scratch) })

// site is a running server.
type site struct {
	tb        testing.TB
	host, url string
}

func start(tb testing.TB, flags ...string) site {
	binary, err := millraceBinary()
	require.NoError(tb, err)
	host, release, err := loopback.ClaimIn(18)
	require.NoError(tb, err)
	tb.Cleanup(release)
	dir := tb.TempDir()
	s := &server.Server{Binary: binary, Host: host, DataDir: filepath.Join(dir, "data"), LogPath: filepath.Join(dir, "log"), Flags: flags}
	require.NoError(tb, s.Start(tb.Context()))
	tb.Cleanup(func() { require.NoError(tb, s.Stop(), s.Tail()) })
	return site{tb, host, s.API().URL}
}

var httpClient = &http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: 256}}

// call returns the body of an answer that is a success.
func (s site) call(method, path, body string) (string, error) {
	request, err := http.NewRequestWithContext(s.tb.Context(), method, s.url+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return string(answer), err
}

func (s site) must(method, path, body string) string {
	s.tb.Helper()
	answer, err := s.call(method, path, body)
	require.NoError(s.tb, err)
	return answer
}

// await waits for a page to contain a text.
func (s site) await(path, text string) {
	s.tb.Helper()
	require.Eventually(s.tb, func() bool {
		page, err := s.call(http.MethodGet, path, "")
		return err == nil && strings.Contains(page, text)
	}, patience, 100*time.Millisecond, "%s never showed %q", path, text)
}

func (s site) report(trees ...cat.Tree) {
	conn, err := net.Dial("tcp", s.host+server.CATPort)
	require.NoError(s.tb, err)
	defer conn.Close()
	var frames []byte
	for _, tree := range trees {
		frames = append(frames, tree.Frame()...)
	}
	_, err = conn.Write(frames)
	require.NoError(s.tb, err)
}

// request is a tree that puts a name in every report.
func request(domain, name string, index int, at time.Time, failed bool) cat.Tree {
	event := func(typ, name string) cat.Node { return cat.Event{Type: typ, Name: name, Status: cat.Success} }
	call := func(typ, name string, children ...cat.Node) cat.Node {
		return cat.Transaction{Type: typ, Name: name, Status: cat.Success, Data: name, Duration: 4 * time.Millisecond, Children: children}
	}
	root := cat.Transaction{Type: "URL", Name: name, Status: cat.Success, Duration: 30 * time.Millisecond, Children: []cat.Node{
		call("SQL", name, event("SQL.Database", "jdbc:mysql://192.0.2.1/orders")), call("Call", name, event("Call.app", name)),
		call("MQ.Send", name), cat.Metric{Name: name, Value: 1},
	}}
	if failed {
		root.Status, root.Children = name, append(root.Children, call(name, name), cat.Event{Type: "Exception", Name: name, Status: "ERROR", Data: name})
	}
	return cat.Tree{Domain: domain, Index: index, At: at, Root: root}
}
