// Package console renders the pages that people read. A page only asks the calls behind
// the HTTP API, which check the caller's rights, and lays their answers out in sections.
// All of a view's state is in its URL, and no page needs a script.
package console

import (
	"bytes"
	"context"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/web/api"
	"github.com/millrace/millrace/dataplane/web/session"
)

const (
	// securityPolicy allows no inline script or style, so text that escaped a template could still do nothing.
	securityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	maxFormBytes   = 64 << 10
	pageTimeout    = 30 * time.Second
)

//go:embed assets templates
var files embed.FS

// Options configures a console.
type Options struct {
	Policy   access.Policy
	Sessions *session.Keeper
	// Status is asked once, for the server's name and version.
	Status func() api.Status
	// Encrypted reports whether a request came over TLS.
	Encrypted func(*http.Request) bool
	// Monitor is nil on a server that is only a broker.
	Monitor *Monitor
	// Broker is nil on a server that is only a monitor.
	Broker Broker
}

// Monitor answers with as much as the caller may read. Its errors come from api.Fail.
type Monitor struct {
	Report   func(context.Context, access.Caller, monitor.Query) (api.Report, error)
	Trace    func(ctx context.Context, caller access.Caller, id string) (api.Trace, error)
	Alerts   func(access.Caller) (api.Alerts, error)
	Location func() *time.Location
}

type console struct {
	Options
	env       env.Env
	templates *template.Template
}

// New returns the handler of every page. Its owner must keep requests from foreign pages away from it.
func New(e env.Env, opts Options) http.Handler {
	opts.Status = sync.OnceValue(opts.Status)
	c := &console{Options: opts, env: e}
	c.templates = template.Must(template.New("").Funcs(template.FuncMap{"asset": assetURLs()}).ParseFS(files, "templates/*.html"))

	pages := map[string]func(*visit){
		"/":             func(v *visit) { v.fail(http.StatusNotFound, "there is no page at %.256s", v.r.URL.Path) },
		"GET /{$}":      home,
		"GET /sign-in":  signInForm,
		"POST /sign-in": signIn, "POST /sign-out": signOut,
	}
	if c.Monitor != nil {
		pages["GET /domains"], pages["GET /reports/{analyzer}"] = domainList, reportPage
		pages["GET /trace"], pages["GET /alerts"] = tracePage, alertList
	}
	if c.Broker != nil {
		maps.Copy(pages, brokerPages)
	}
	mux := http.NewServeMux()
	for pattern, fill := range pages {
		mux.Handle(pattern, c.handler(fill))
	}
	mux.HandleFunc("GET /assets/{name}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
		http.ServeFileFS(w, r, files, "assets/"+r.PathValue("name"))
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", securityPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// assetURLs puts each file's digest in its URL, so that a browser may keep it for good.
func assetURLs() func(name string) string {
	urls := map[string]string{}
	entries, _ := fs.ReadDir(files, "assets") // embedded files can always be read
	for _, entry := range entries {
		content, _ := files.ReadFile("assets/" + entry.Name())
		urls[entry.Name()] = fmt.Sprintf("/assets/%s?v=%x", entry.Name(), xxhash.Sum64(content))
	}
	return func(name string) string { return urls[name] }
}

// visit is one request, and the page that is being filled in for it.
type visit struct {
	*console
	page
	w      http.ResponseWriter
	r      *http.Request
	ctx    context.Context
	caller access.Caller
	query  url.Values
	// now is in the zone in which times are shown.
	now time.Time
	// partial is set once a report has been.
	partial bool

	// err is the first failure. It replaces the page, so a page's code need not stop for it.
	err error
	// redirect, if set, does too.
	redirect string
	status   int
}

func (c *console) handler(fill func(*visit)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), pageTimeout)
		defer cancel()
		v := &visit{console: c, w: w, r: r, ctx: ctx, query: r.URL.Query(), now: c.env.Clock.Now().UTC(), status: http.StatusOK}
		if c.Monitor != nil {
			v.now = v.now.In(c.Monitor.Location())
		}
		v.caller = v.identify()
		r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
		if v.ok(api.Fail(http.StatusBadRequest, r.ParseForm())) {
			fill(v)
		}
		v.respond()
	}
}

// ok records a failure, and reports whether there has been none.
func (v *visit) ok(err error) bool {
	if v.err == nil {
		v.err = err
	}
	return v.err == nil
}

func (v *visit) fail(status int, format string, args ...any) {
	v.ok(api.Fail(status, fmt.Errorf(format, args...)))
}

func (v *visit) respond() {
	if v.err != nil {
		v.status = api.StatusOf(v.err)
		if v.status == http.StatusForbidden && v.caller.Key() == "" {
			v.redirect = link("/sign-in", "next", v.returnTo())
		}
		v.Scope, v.Actions = nil, nil
		v.Sections = []section{{Empty: &empty{Title: http.StatusText(v.status), Text: sentence(v.err.Error()), Bad: true}}}
	}
	if v.redirect != "" {
		http.Redirect(v.w, v.r, v.redirect, http.StatusSeeOther)
		return
	}
	v.recall()
	v.frame()
	var html bytes.Buffer
	if err := v.templates.ExecuteTemplate(&html, "layout.html", &v.page); err != nil {
		v.env.Log.Error(err, "A page could not be rendered", "path", v.r.URL.Path)
		http.Error(v.w, "the page could not be rendered: the server's log has the cause", http.StatusInternalServerError)
		return
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(v.status)
	_, _ = html.WriteTo(v.w) // fails only if the visitor has gone
}

// returnTo is where a visitor goes on after signing in.
func (v *visit) returnTo() string {
	if v.r.Method == http.MethodPost {
		return "/"
	}
	return v.r.URL.RequestURI()
}

func home(v *visit) {
	switch {
	case v.showsMonitor():
		overview(v)
	case v.showsBroker():
		v.redirect = "/topics"
	default:
		v.fail(http.StatusForbidden, "this user has no right that a page of this server needs")
	}
}

func (v *visit) showsMonitor() bool { return v.Monitor != nil && v.caller.AnyReports() == nil }

// showsBroker leaves it to each page to refuse a user, whose rights may be narrow.
func (v *visit) showsBroker() bool {
	return v.Broker != nil && (v.caller.Key() != "" || v.caller.Messaging() == nil)
}
