package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/gorilla/schema"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/manage"
	"github.com/millrace/millrace/dataplane/web/api"
)

// maxJSONBytes holds 1,000 receipts or refs.
const maxJSONBytes = 1 << 20

// endpoint is one method of one path. openapi.json is made from these.
type endpoint struct {
	method, path, summary string
	// answer is nil if that is not JSON.
	request, answer reflect.Type
	serve           func(*manage.Service, http.ResponseWriter, *http.Request)
}

func brokerEndpoints() []endpoint {
	type service = *manage.Service
	const get, put, post, remove = http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete
	return []endpoint{
		calling(get, "brokers", service.Brokers, "The broker groups and their replicas"),
		calling(get, "clients", service.Clients, "The connected RocketMQ and QMQ clients"),
		calling(get, "changes", service.Changes, "What administrators have changed"),
		calling(get, "topics", service.Topics, "The topics, with their rates"),
		calling(get, "topics/{topic}", service.Topic, "A topic, with its queues and groups"),
		calling(put, "topics/{topic}", service.PutTopic, "Make or change a topic"),
		calling(remove, "topics/{topic}", service.DeleteTopic, "Delete a topic and its messages"),
		calling(post, "topics/{topic}/send", service.Send, "Send the request's body as a message"),
		calling(post, "topics/{topic}/pull", service.Pull, "Take messages by lease"),
		calling(post, "topics/{topic}/ack", service.Ack, "Acknowledge messages"),
		calling(post, "topics/{topic}/extend", service.Extend, "Change when leases end"),
		calling(get, "groups", service.Groups, "The consumer groups, with their lag"),
		calling(get, "groups/{group}", service.Group, "A group, with its lag in each queue and its members"),
		calling(remove, "groups/{group}", service.DeleteGroup, "Delete a group"),
		calling(post, "groups/{group}/pause", service.Pause, "Pause a group"),
		calling(post, "groups/{group}/resume", service.Resume, "Resume a group"),
		calling(post, "groups/{group}/reset", service.Reset, "Move a group back or forward, or preview that"),
		calling(get, "groups/{group}/dead-letters", service.DeadLetters, "A group's dead letters"),
		calling(post, "groups/{group}/dead-letters/resend", service.Resend, "Send dead letters again"),
		calling(post, "groups/{group}/dead-letters/purge", service.Purge, "Delete dead letters"),
		calling(get, "dead-letters", service.DeadLetterQueues, "The groups that have dead letters"),
		calling(get, "delays", service.Delays, "The messages that are not due yet"),
		calling(get, "messages", service.Messages, "Find messages by id, key or time"),
		calling(get, "messages/{ref}", service.Message, "A message, and what each group has done with it"),
		{get, apiPrefix + "messages/{ref}/body", "A message's body, as bytes", reflect.TypeFor[api.MessageRef](), nil, serveBody},
		{get, apiPrefix + "metrics", "Prometheus metrics of each topic and group", reflect.TypeFor[struct{}](), nil, serveSeries},
	}
}

const apiPrefix = "/api/v1/"

func calling[Request, Answer any](method, path string, call func(*manage.Service, context.Context, access.Caller, Request) (Answer, error), summary string) endpoint {
	serve := func(service *manage.Service, w http.ResponseWriter, r *http.Request) {
		var request Request
		if failed(w, r, bind(w, r, &request)) {
			return
		}
		if answer, err := call(service, r.Context(), callerOf(r), request); !failed(w, r, err) {
			writeJSON(w, http.StatusOK, answer)
		}
	}
	return endpoint{method, apiPrefix + path, summary, reflect.TypeFor[Request](), reflect.TypeFor[Answer](), serve}
}

// mountBroker puts what only reads in data, which is behind guard.
func (s *Server) mountBroker(mux, data *http.ServeMux) {
	for _, e := range brokerEndpoints() {
		handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if s.opts.Broker == nil {
				writeError(w, http.StatusNotFound, errors.New("this server is only a monitor: ask one that has a broker"))
				return
			}
			e.serve(s.opts.Broker, w, r)
		})
		if e.method == http.MethodGet {
			data.Handle(e.path, handler)
			continue
		}
		mux.Handle(e.method+" "+e.path, s.guardChange(handler))
		if e.method == http.MethodPost {
			data.HandleFunc(e.path, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Allow", http.MethodPost)
				writeError(w, http.StatusMethodNotAllowed, errors.New("use POST, as with curl -X POST"))
			})
		}
	}
}

var (
	wildcards  = regexp.MustCompile(`\{(\w+)}`)
	parameters = func() *schema.Decoder {
		d := schema.NewDecoder()
		d.SetAliasTag("json")
		return d
	}()
)

// bind fills a request from the body, then the query, then the path.
func bind(w http.ResponseWriter, r *http.Request, request any) error {
	err := readBody(w, r, request)
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return api.Fail(http.StatusRequestEntityTooLarge, fmt.Errorf("the body may have %d bytes at most", tooLarge.Limit))
	} else if err != nil {
		return api.Fail(http.StatusBadRequest, fmt.Errorf("the body cannot be read: %.300s", err.Error()))
	}
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err == nil && r.Method != http.MethodGet && r.Method != http.MethodHead {
		err = checkFilled(values)
	}
	if err == nil {
		for _, match := range wildcards.FindAllStringSubmatch(r.Pattern, -1) {
			maps.DeleteFunc(values, func(name string, _ []string) bool { return strings.EqualFold(name, match[1]) })
			values.Set(match[1], r.PathValue(match[1]))
		}
		err = parameters.Decode(request, values)
	}
	if many, ok := errors.AsType[schema.MultiError](err); ok {
		name := slices.Min(slices.Collect(maps.Keys(many)))
		if err = fmt.Errorf("parameter %.64q cannot be %.64q", name, values.Get(name)); errors.As(many[name], new(schema.UnknownKeyError)) {
			err = fmt.Errorf("there is no parameter %.64q here", name)
		}
		err = fmt.Errorf("%w: %s describes the parameters", err, openAPIPath)
	}
	return api.Fail(http.StatusBadRequest, err)
}

// checkFilled keeps a change from going further than was meant: a bare "preview" would count
// as false, and the topic of a shell's unset variable as all topics.
func checkFilled(values url.Values) error {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if slices.Contains(values[name], "") {
			return fmt.Errorf("parameter %.64q is empty: give it a value, such as true for a switch, or leave it out", name)
		}
	}
	return nil
}

func readBody(w http.ResponseWriter, r *http.Request, request any) (err error) {
	if send, ok := request.(*api.Send); ok {
		send.Body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, broker.MaxBodyBytes))
		return err
	}
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxJSONBytes))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(request); errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func serveBody(service *manage.Service, w http.ResponseWriter, r *http.Request) {
	if m, err := service.Message(r.Context(), callerOf(r), api.MessageRef{Ref: r.PathValue("ref")}); !failed(w, r, err) {
		setDataHeaders(w, "application/octet-stream")
		_, _ = w.Write(append(m.BodyBase64, m.Body...)) //nolint:gosec // It is no page. It fails only if the caller has gone.
	}
}
