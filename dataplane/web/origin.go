package web

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

var (
	crossOrigin  http.CrossOriginProtection
	errCrossSite = errors.New("a page of another site may not make changes here")
)

// checkOrigin refuses what a foreign web page could make a visitor's browser do.
func (s *Server) checkOrigin(r *http.Request) error {
	if crossOrigin.Check(r) != nil {
		return errCrossSite
	}
	// A loopback server asks for no credentials, so a page that pointed its own name
	// at 127.0.0.1 could otherwise do everything.
	if host := hostOf(r); s.opts.Policy.Open() && !s.isOwnHost(host) {
		return fmt.Errorf("the server listens on loopback and does not answer to the host %.256q: use localhost or its address, or name the host with --advertise", host)
	}
	return nil
}

// checkAnonymousChange does the same for what is open to anybody beyond loopback. Credentials
// need no such check, since a browser keeps them for one host name.
func (s *Server) checkAnonymousChange(r *http.Request) error {
	host := hostOf(r)
	if _, err := netip.ParseAddr(host); err == nil || s.isOwnHost(host) || r.Header.Get("Origin") == "" {
		return nil
	}
	return fmt.Errorf("a web page at %.256q needs credentials, unless --advertise names that host", host)
}

func hostOf(r *http.Request) string { return (&url.URL{Host: r.Host}).Hostname() }

func (s *Server) isOwnHost(host string) bool {
	addr, _ := netip.ParseAddr(host)
	host = strings.TrimSuffix(host, ".")
	return addr.IsLoopback() || host == "" || strings.EqualFold(host, "localhost") || strings.EqualFold(host, s.opts.Advertise)
}
