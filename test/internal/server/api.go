package server

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Connections are not reused, because tests kill the server at the other end.
var httpClient = &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// API reads a server's HTTP port.
type API struct {
	// URL has the form http://host:port.
	URL string
}

// Status is the part of /api/v1/status that tests read.
type Status struct {
	Role   string `json:"role"`
	Leader string `json:"leader"`
	Broker struct {
		Messages int64 `json:"messages"`
		Disk     struct {
			Refusing bool `json:"refusing"`
		} `json:"disk"`
	} `json:"broker"`
}

// Row is one row of a transaction or event report.
type Row struct {
	Type     string `json:"type"`
	Name     string `json:"name"`
	Count    int64  `json:"count"`
	Failures int64  `json:"failures"`
}

// Ready returns nil if /readyz answers 200.
func (a API) Ready() error { return a.Probe(context.Background()) }

// Probe is Ready, but gives up when ctx ends.
func (a API) Probe(ctx context.Context) error {
	_, err := a.get(ctx, "/readyz")
	return err
}

// Status reads /api/v1/status.
func (a API) Status() (Status, error) {
	var status Status
	err := a.getJSON("/api/v1/status", &status)
	return status, err
}

// Report returns an analyzer's rows for the periods from since to the present.
func (a API) Report(analyzer, domain string, since time.Time) ([]Row, error) {
	query := url.Values{
		"domain": {domain},
		"from":   {since.UTC().Format(time.RFC3339)},
		"to":     {time.Now().Add(time.Second).UTC().Format(time.RFC3339)},
	}
	var report struct {
		Rows []Row `json:"rows"`
	}
	err := a.getJSON("/api/v1/reports/"+analyzer+"?"+query.Encode(), &report)
	return report.Rows, err
}

// Metric sums the counters or gauges of that name which have all the given labels.
func (a API) Metric(name string, labels map[string]string) (float64, error) {
	body, err := a.get(context.Background(), "/metrics")
	if err != nil {
		return 0, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	var sum float64
	for _, metric := range families[name].GetMetric() {
		if hasLabels(metric, labels) {
			sum += metric.GetCounter().GetValue() + metric.GetGauge().GetValue()
		}
	}
	return sum, nil
}

func hasLabels(metric *dto.Metric, want map[string]string) bool {
	found := 0
	for _, label := range metric.GetLabel() {
		if value, ok := want[label.GetName()]; ok && value == label.GetValue() {
			found++
		}
	}
	return found == len(want)
}

// JSON reads the answer at a path, which may have a query.
func (a API) JSON(path string, answer any) error { return a.getJSON(path, answer) }

func (a API) getJSON(path string, answer any) error {
	body, err := a.get(context.Background(), path)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, answer)
}

func (a API) get(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.URL+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", path, response.Status, body)
	}
	return body, err
}
