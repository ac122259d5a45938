package web

import (
	"context"
	"errors"
	"net/http"
	"net/netip"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/web/api"
)

type callerKey struct{}

// authenticate takes a user's key and secret as the name and password of HTTP's Basic scheme.
func (s *Server) authenticate(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if s.opts.TLS().Required && !encrypted(r) {
		writeError(w, http.StatusForbidden, errors.New("tls.mode is required: use https on this same port"))
		return
	}
	from, _ := netip.ParseAddrPort(r.RemoteAddr) // an unknown address is in no network
	caller := s.opts.Policy.Anonymous(from.Addr())
	if key, secret, given := r.BasicAuth(); given {
		var err error
		if caller, err = s.opts.Policy.Login(key, secret, from.Addr(), s.clock.Now()); refused(w, r, err) {
			return
		}
	} else if refused(w, r, s.checkAnonymousChange(r)) {
		return
	}
	next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, caller)))
}

// callerOf returns who has made a request. Outside guard, that is a caller who may do nothing.
func callerOf(r *http.Request) access.Caller {
	caller, _ := r.Context().Value(callerKey{}).(access.Caller)
	return caller
}

// refused answers a request that has failed a check of access, and reports whether it had.
func refused(w http.ResponseWriter, r *http.Request, err error) bool {
	switch {
	case err == nil:
		return false
	case callerOf(r).Key() == "":
		w.Header().Set("WWW-Authenticate", api.Challenge)
		writeError(w, http.StatusUnauthorized, err)
	default:
		writeError(w, http.StatusForbidden, err)
	}
	return true
}

// failed answers a request whose work has ended in an error from api.Fail, and reports whether it had.
func failed(w http.ResponseWriter, r *http.Request, err error) bool {
	if status := api.StatusOf(err); err != nil && status != http.StatusForbidden {
		writeError(w, status, err)
		return true
	}
	return refused(w, r, err)
}
