package interop

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/cat"
	"github.com/millrace/millrace/test/internal/loopback"
	"github.com/millrace/millrace/test/internal/need"
	"github.com/millrace/millrace/test/internal/server"
)

// page is an alert as Alertmanager passes it on.
type page struct {
	Status              string
	Labels, Annotations map[string]string
}

func startAlertmanager(t *testing.T) (url string, pages <-chan page) {
	program, err := exec.LookPath("prometheus-alertmanager")
	need.Met(t, "Debian's prometheus-alertmanager", err)
	received := make(chan page, 100)
	pager := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var body struct{ Alerts []page }
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&body))
		for _, p := range body.Alerts {
			received <- p
		}
	}))
	t.Cleanup(pager.Close)
	host, release, err := loopback.Claim()
	require.NoError(t, err)
	t.Cleanup(release)

	dir, address := t.TempDir(), net.JoinHostPort(host, "9093")
	file := filepath.Join(dir, "alertmanager.yml")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil,
		"route: {receiver: pager, group_wait: 0s, group_interval: 1s}\nreceivers: [{name: pager, webhook_configs: [{url: %q}]}]", pager.URL), 0o600))
	runProgram(t, exec.Command(program, "--config.file", file, "--storage.path", dir, "--web.listen-address", address, "--cluster.listen-address="))
	return "http://" + address, received
}

// pay reports calls in the last complete minute, and in the one that will be next.
func (w *world) pay(calls int, status string) error {
	conn, err := net.Dial("tcp", w.host+server.CATPort)
	if err != nil {
		return err
	}
	defer conn.Close()
	var frames []byte
	for _, at := range []time.Time{time.Now().Add(-time.Minute), time.Now()} {
		frames = append(frames, cat.Tree{Domain: "shop", At: at, Root: cat.Transaction{Type: "URL", Name: "/pay", Status: status}}.Frame()...)
	}
	_, err = conn.Write(slices.Repeat(frames, calls))
	return err
}

func TestARuleFiresIntoAlertmanagerAndRecovers(t *testing.T) {
	t.Parallel()
	url, pages := startAlertmanager(t)
	a, b := newShards(t, fmt.Sprintf(`alerts: {delay: 0s, interval: 200ms, receivers: [{name: ops, alertmanager: %q}], rules: [
		{alert: PayFails, kind: transaction, domain: shop, type: URL, name: /pay, measure: failRatio, conditions: [{level: error, tests: {MaxVal: 0.5}}]}]}`, url))
	awaitPage := func(calls int, status string) (p page) {
		b.eventually(func() error {
			require.NoError(t, b.pay(calls, status))
			select {
			case p = <-pages:
				return nil
			default:
				return fmt.Errorf("nobody was paged for status %s", status)
			}
		})
		return p
	}

	fired := awaitPage(1, "500")
	require.Equal(t, "firing", fired.Status)
	require.Subset(t, fired.Labels, map[string]string{"alertname": "PayFails", "severity": "error", "domain": "shop", "name": "/pay"})
	require.Equal(t, "shop transaction URL /pay: failRatio by minute was 1 (MaxVal 0.5)", fired.Annotations["summary"])
	_, err := a.server.API().Trace(fired.Annotations["trace"])
	require.NoError(t, err)

	// All that b sees now is well, but it cannot know what a has.
	a.server.Kill()
	require.NoError(t, b.pay(2000, cat.Success))
	healthyFor := time.After(time.Second)
	b.eventually(func() error {
		alerts, err := b.server.API().Alerts()
		require.NoError(t, err)
		if alerts.Evaluator != "b" || !slices.Equal(alerts.MissingShards, []string{"a"}) {
			return fmt.Errorf("b has not taken over: %+v", alerts)
		}
		return nil
	})
	<-healthyFor
	alerts, err := b.server.API().Alerts()
	require.NoError(t, err)
	require.Equal(t, []struct{ State string }{{"firing"}}, alerts.Alerts)
	require.Empty(t, pages)

	require.NoError(t, a.server.Start(t.Context()))
	recovered := awaitPage(100, cat.Success)
	require.Equal(t, "resolved", recovered.Status)
	require.Equal(t, fired.Labels, recovered.Labels)
}
