package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// Endpoint is a server's HTTP port, as a client reaches it.
type Endpoint struct {
	// Base is such as http://127.0.0.1:8080.
	Base string
	HTTP *http.Client
	// Key and Secret may be empty.
	Key, Secret string
}

// Call makes a request, with body as JSON unless it is nil. StatusOf gives the status of a refusal.
func Call[Answer any](ctx context.Context, e Endpoint, method, path string, body any) (answer Answer, err error) {
	var content io.Reader
	if body != nil {
		encoded, err := json.Marshal(body)
		if err != nil {
			return answer, err
		}
		content = bytes.NewReader(encoded)
	}
	request, err := http.NewRequestWithContext(ctx, method, e.Base+path, content)
	if err != nil {
		return answer, err
	}
	if e.Key != "" {
		request.SetBasicAuth(e.Key, e.Secret)
	}
	response, err := e.HTTP.Do(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		var refusal Error
		if json.NewDecoder(response.Body).Decode(&refusal) != nil || refusal.Error == "" {
			refusal.Error = fmt.Sprintf("%s answered %s, and may not be a Millrace server's HTTP port", e.Base, response.Status)
		}
		return answer, Fail(response.StatusCode, errors.New(refusal.Error))
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return answer, fmt.Errorf("reading the answer of %s, which may not be a Millrace server's HTTP port: %w", e.Base, err)
	}
	return answer, nil
}
