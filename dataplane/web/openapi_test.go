package web

import (
	"encoding/json"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/web/api"
)

var update = flag.Bool("update", false, "write openapi.json")

type (
	periodQuery struct {
		From  time.Time `json:"from,omitzero"`
		To    time.Time `json:"to,omitzero"`
		Range string    `json:"range,omitempty"`
		Date  string    `json:"date,omitempty"`
	}
	reportQuery struct {
		Analyzer string `json:"analyzer"`
		Domain   string `json:"domain,omitempty"`
		periodQuery
		Type    string `json:"type,omitempty"`
		Name    string `json:"name,omitempty"`
		Peer    string `json:"peer,omitempty"`
		Detail  string `json:"detail,omitempty"`
		Machine string `json:"machine,omitempty"`
		By      string `json:"by,omitempty"`
	}
	traceQuery struct {
		ID string `json:"id"`
	}
	backupQuery struct {
		Survivor bool `json:"survivor,omitempty"`
	}
	offlineQuery struct {
		Subject string `json:"subject"`
		Group   string `json:"group"`
		Client  string `json:"client,omitempty"`
	}
)

// otherEndpoints have handlers that read their own parameters.
func otherEndpoints() []endpoint {
	none, offline := reflect.TypeFor[struct{}](), reflect.TypeFor[offlineQuery]()
	return []endpoint{
		{http.MethodGet, apiPrefix + "status", "The server's role, progress and disk", none, reflect.TypeFor[api.Status](), nil},
		{http.MethodGet, apiPrefix + "reports/{analyzer}", "A report", reflect.TypeFor[reportQuery](), reflect.TypeFor[api.Report](), nil},
		{http.MethodGet, apiPrefix + "domains", "The applications that have sent trees", reflect.TypeFor[periodQuery](), reflect.TypeFor[api.Domains](), nil},
		{http.MethodGet, tracesPath + "{id}", "A trace", reflect.TypeFor[traceQuery](), reflect.TypeFor[api.Trace](), nil},
		{http.MethodGet, apiPrefix + "alerts", "The alerts that fire or have recovered", none, reflect.TypeFor[api.Alerts](), nil},
		{http.MethodGet, apiPrefix + "backup", "A backup", reflect.TypeFor[backupQuery](), nil, nil},
		{http.MethodGet, offlinePath, "The QMQ consumers that are offline", none, reflect.TypeFor[api.Offline](), nil},
		{http.MethodPut, offlinePath, "Take QMQ consumers offline", offline, nil, nil},
		{http.MethodDelete, offlinePath, "Bring QMQ consumers back", offline, nil, nil},
	}
}

// describer makes schemas of Go types, with their comments.
type describer struct {
	comments map[string]string
	schemas  openapi3.Schemas
}

func newDescriber(t *testing.T) describer {
	d := describer{map[string]string{}, openapi3.Schemas{}}
	text := func(c *ast.CommentGroup) string { return strings.Join(strings.Fields(c.Text()), " ") }
	paths, _ := filepath.Glob("api/*.go")
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		require.NoError(t, err)
		var owner string
		ast.Inspect(file, func(n ast.Node) bool {
			if decl, ok := n.(*ast.GenDecl); ok && decl.Tok == token.TYPE {
				owner = decl.Specs[0].(*ast.TypeSpec).Name.Name
				d.comments[owner] = text(decl.Doc)
			} else if field, ok := n.(*ast.Field); ok && field.Tag != nil {
				d.comments[owner+"."+field.Names[0].Name] = text(field.Doc)
			}
			return true
		})
	}
	return d
}

func (d describer) schema(t reflect.Type) *openapi3.SchemaRef {
	switch t {
	case reflect.TypeFor[time.Time]():
		return openapi3.NewDateTimeSchema().NewRef()
	case reflect.TypeFor[[]byte]():
		return openapi3.NewBytesSchema().NewRef()
	case reflect.TypeFor[api.Duration]():
		return openapi3.NewStringSchema().WithPattern(`^([0-9.]+[a-zµ]+)+$`).NewRef()
	}
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Pointer:
		return d.schema(t.Elem())
	case t.Kind() == reflect.Bool:
		return openapi3.NewBoolSchema().NewRef()
	case zero.CanInt() || zero.CanUint():
		return openapi3.NewInt64Schema().NewRef()
	case zero.CanFloat():
		return openapi3.NewFloat64Schema().NewRef()
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Array:
		return (&openapi3.Schema{Type: &openapi3.Types{"array"}, Items: d.schema(t.Elem())}).NewRef()
	case t.Kind() == reflect.Map:
		return (&openapi3.Schema{Type: &openapi3.Types{"object"}, AdditionalProperties: openapi3.AdditionalProperties{Schema: d.schema(t.Elem())}}).NewRef()
	case t.Kind() == reflect.String:
		return openapi3.NewStringSchema().NewRef()
	}
	name := t.Name()
	if row, paged := strings.CutSuffix(name, "]"); paged {
		name = row[strings.LastIndex(row, ".")+1:] + "Page"
	}
	if d.schemas[name] == nil {
		object := openapi3.NewObjectSchema().WithoutAdditionalProperties()
		object.Description, d.schemas[name] = d.comments[name], object.NewRef()
		d.addFields(object, t, true)
	}
	return openapi3.NewSchemaRef("#/components/schemas/"+name, nil)
}

func (d describer) addFields(object *openapi3.Schema, t reflect.Type, always bool) {
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Anonymous && name == "" && field.Type.Kind() == reflect.Pointer:
			d.addFields(object, field.Type.Elem(), false)
		case field.Anonymous && name == "":
			d.addFields(object, field.Type, always)
		case name != "-" && name != "":
			if object.Properties[name] = d.schema(field.Type); object.Properties[name].Value != nil {
				object.Properties[name].Value.Description = d.comments[t.Name()+"."+field.Name]
			}
			if always && options == "" {
				object.Required = append(object.Required, name)
			}
		}
	}
}

func (d describer) operation(e endpoint) *openapi3.Operation {
	op := &openapi3.Operation{Summary: e.summary, Description: d.comments[e.request.Name()]}
	fields := openapi3.NewObjectSchema().WithoutAdditionalProperties()
	d.addFields(fields, e.request, true)
	raw := e.request == reflect.TypeFor[api.Send]()
	inBody := e.answer != nil && !raw && (e.method == http.MethodPost || e.method == http.MethodPut)
	for _, name := range slices.Sorted(maps.Keys(fields.Properties)) {
		parameter := openapi3.NewQueryParameter(name).WithRequired(slices.Contains(fields.Required, name))
		if strings.Contains(e.path, "{"+name+"}") {
			parameter = openapi3.NewPathParameter(name)
		} else if inBody {
			continue
		}
		parameter.Schema = fields.Properties[name]
		parameter.Description, parameter.Schema.Value.Description = parameter.Schema.Value.Description, ""
		op.AddParameter(parameter)
		delete(fields.Properties, name)
		fields.Required = slices.DeleteFunc(fields.Required, func(n string) bool { return n == name })
	}
	binary := openapi3.NewContentWithSchema(openapi3.NewStringSchema().WithFormat("binary"), []string{"*/*"})
	if raw {
		op.RequestBody = &openapi3.RequestBodyRef{Value: openapi3.NewRequestBody().WithRequired(true).WithContent(binary)}
	} else if len(fields.Properties) > 0 {
		op.RequestBody = &openapi3.RequestBodyRef{Value: openapi3.NewRequestBody().WithJSONSchema(fields)}
	}
	op.AddResponse(0, openapi3.NewResponse().WithDescription("A refusal").WithJSONSchemaRef(d.schema(reflect.TypeFor[api.Error]())))
	switch success := openapi3.NewResponse().WithDescription("Success"); {
	case e.answer != nil:
		op.AddResponse(http.StatusOK, success.WithJSONSchemaRef(d.schema(e.answer)))
	case e.method == http.MethodGet:
		op.AddResponse(http.StatusOK, success.WithContent(binary))
	default:
		op.AddResponse(http.StatusNoContent, success)
	}
	return op
}

// The tests of dataplane/manage hold real answers against the file.
func TestOpenAPIFileDescribesTheHandlers(t *testing.T) {
	d := newDescriber(t)
	basic := openapi3.NewSecurityScheme().WithType("http").WithScheme("basic").WithDescription("A user's key and secret")
	doc := &openapi3.T{
		OpenAPI: "3.0.3", Info: &openapi3.Info{Title: "Millrace", Version: "1"}, Paths: openapi3.NewPaths(),
		Components: &openapi3.Components{Schemas: d.schemas, SecuritySchemes: openapi3.SecuritySchemes{"user": {Value: basic}}},
		Security:   openapi3.SecurityRequirements{{"user": {}}, {}},
	}
	for _, e := range append(brokerEndpoints(), otherEndpoints()...) {
		doc.AddOperation(e.path, e.method, d.operation(e))
	}
	made, err := json.MarshalIndent(doc, "", " ")
	require.NoError(t, err)
	if made = append(made, '\n'); *update {
		require.NoError(t, os.WriteFile("openapi.json", made, 0o600))
		return
	}
	require.Equal(t, string(made), string(openAPI), "run go test ./dataplane/web -run OpenAPI -update")

	routes, err := os.ReadFile("routes.go")
	require.NoError(t, err)
	for _, match := range regexp.MustCompile(`"(/api/v1/[^"?]+)",`).FindAllSubmatch(routes, -1) {
		require.NotNil(t, doc.Paths.Value(string(match[1])), "%s is not described", match[1])
	}
}
