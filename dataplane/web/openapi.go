package web

import (
	_ "embed"
	"net/http"
)

const openAPIPath = "/api/openapi.json"

// openAPI is written by `go test ./dataplane/web -run OpenAPI -update`.
//
//go:embed openapi.json
var openAPI []byte

func serveOpenAPI(w http.ResponseWriter, _ *http.Request) {
	setDataHeaders(w, "application/json")
	_, _ = w.Write(openAPI) // fails only if the caller has gone
}
