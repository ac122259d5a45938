package cat

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"sync/atomic"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/glob"
)

// RouterPrefix is the path under which the handler of NewRouter is mounted.
const RouterPrefix = "/cat/s/"

// The answers, each with verbs for the address, the sample and the block.
// The Java 3.0.0 jar needs every XML property.
const (
	xmlAnswer = `<?xml version="1.0" encoding="utf-8"?>
<property-config>
  <property id="routers" value="%[1]s;"/>
  <property id="sample" value="%[2]s"/>
  <property id="block" value="%[3]t"/>
  <property id="multiInstances" value="false"/>
  <property id="startTransactionTypes" value="Cache.;Squirrel."/>
  <property id="matchTransactionTypes" value="SQL"/>
</property-config>
`
	jsonAnswer = `{"kvs":{"routers":"%[1]s;","sample":"%[2]s","block":"%[3]t",` +
		`"startTransactionTypes":"Cache.;Squirrel.","matchTransactionTypes":"SQL"}}`
	mapAnswer  = `{routers=%[1]s;, blocked=%[3]t}`
	bareAnswer = `%[1]s;`

	launchAnswer = `<?xml version="1.0" encoding="utf-8"?>
<config mode="client">
  <servers>
    <server ip="%s" port="%d" http-port="%d"/>
  </servers>
</config>
`
)

// plainHost matches IPv4 addresses and DNS names. They need no escaping in any
// answer, and clients split at colons, which rules out IPv6.
var plainHost = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,253}$`)

// RouterOptions say where the router sends clients.
type RouterOptions struct {
	// Advertise is the host to hand out. When it is empty, each client is given the
	// one that it dialled.
	Advertise string
	// CATPort and HTTPPort are the ports that were really opened.
	CATPort, HTTPPort uint16
}

// Router serves /cat/s/router and /cat/s/launch. The C family of clients also
// needs RepairRequests around the listener.
type Router struct {
	http.Handler
	opts  RouterOptions
	rules atomic.Pointer[[]config.RouterRule]
}

// NewRouter returns a router that has every domain send every tree.
func NewRouter(o RouterOptions) *Router {
	mux := http.NewServeMux()
	r := &Router{Handler: mux, opts: o}
	r.SetRules(nil)
	mux.Handle("GET "+RouterPrefix+"router", o.answer(r.route))
	mux.Handle("GET "+RouterPrefix+"launch", o.answer(o.launch))
	return r
}

// SetRules applies to each client from its next call. Any goroutine may call it.
func (r *Router) SetRules(rules []config.RouterRule) { r.rules.Store(&rules) }

// policy never gives a sample near 0, which crashes the host process of a C client, nor one with an exponent.
func (r *Router) policy(domain string) (sample string, block bool) {
	for _, rule := range *r.rules.Load() {
		if !glob.Set(rule.Domains).Match(domain) {
			continue
		}
		if rule.Sample != nil && *rule.Sample < 1 {
			return strconv.FormatFloat(max(*rule.Sample, config.MinSample), 'f', -1, 64), rule.Block
		}
		return "1.0", rule.Block
	}
	return "1.0", false
}

func (r *Router) route(host string, query url.Values) (contentType, body string) {
	contentType, format := "text/plain", bareAnswer
	switch op := query.Get("op"); {
	case op == "xml":
		contentType, format = "text/xml", xmlAnswer
	case op == "json" && query.Has("token"): // Java 4 asks for JSON and cannot read it
		format = mapAnswer
	case op == "json":
		contentType, format = "application/json", jsonAnswer
	}
	sample, block := r.policy(query.Get("domain"))
	return contentType, fmt.Sprintf(format, net.JoinHostPort(host, strconv.Itoa(int(r.opts.CATPort))), sample, block)
}

func (o RouterOptions) launch(host string, _ url.Values) (contentType, body string) {
	return "text/xml", fmt.Sprintf(launchAnswer, host, o.CATPort, o.HTTPPort)
}

func (o RouterOptions) answer(render func(host string, query url.Values) (contentType, body string)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		host, ok := o.hostFor(r)
		if !ok {
			http.Error(w, "this CAT client needs an IPv4 address: dial one, or give the server one with --advertise",
				http.StatusServiceUnavailable)
			return
		}
		contentType, body := render(host, r.URL.Query())
		w.Header().Set("Content-Type", contentType+"; charset=utf-8")
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Connection", "close") // the next call is minutes away
		_, _ = w.Write([]byte(body))
	}
}

// hostFor returns the best name for this server that the caller can use.
func (o RouterOptions) hostFor(r *http.Request) (string, bool) {
	// Behind a Service or a published port only the Host header knows what was
	// dialled. Nothing is translated on the way to a loopback address.
	dialled := (&url.URL{Host: r.Host}).Hostname()
	candidates := []string{o.Advertise, dialled}
	if local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok {
		if local.IP.IsLoopback() {
			candidates = []string{o.Advertise, local.IP.String(), dialled}
		} else {
			candidates = append(candidates, local.IP.String())
		}
	}
	// Only the C family speaks HTTP/1.0, and it switches itself off if given a name.
	takesNames := r.ProtoAtLeast(1, 1)
	for _, host := range candidates {
		if addr, _ := netip.ParseAddr(host); addr.Is4() || takesNames && plainHost.MatchString(host) {
			return host, true
		}
	}
	return "", false
}
