package console

import (
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/access"
	"github.com/millrace/millrace/dataplane/web/api"
	"github.com/millrace/millrace/dataplane/web/session"
)

const sessionCookie = "millrace-session"

func (v *visit) from() netip.Addr {
	from, _ := netip.ParseAddrPort(v.r.RemoteAddr) // an unknown address is in no network
	return from.Addr()
}

// identify also takes the API's Basic credentials, which a proxy in front may add. Wrong ones fail the page.
func (v *visit) identify() access.Caller {
	if cookie, err := v.r.Cookie(sessionCookie); err == nil {
		if key := v.Sessions.User(v.ctx, cookie.Value); key != "" {
			return v.Policy.Verified(key, v.from())
		}
	}
	key, secret, given := v.r.BasicAuth()
	if !given {
		return v.Policy.Anonymous(v.from())
	}
	caller, err := v.Policy.Login(key, secret, v.from(), v.now)
	if !v.ok(api.Fail(http.StatusUnauthorized, err)) {
		v.w.Header().Set("WWW-Authenticate", api.Challenge)
	}
	return caller
}

// setCookie removes the cookie if the value is empty.
func (v *visit) setCookie(name, value string, lifetime time.Duration) {
	if value == "" {
		lifetime = -time.Second
	}
	http.SetCookie(v.w, &http.Cookie{ //nolint:gosec // Secure would lose the cookie over plain HTTP.
		Name: name, Value: value, Path: "/", MaxAge: int(lifetime.Seconds()), HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: v.secure(),
	})
}

// secure reports whether the browser uses TLS, if only as far as a proxy.
func (v *visit) secure() bool {
	return v.Encrypted(v.r) || strings.HasPrefix(v.r.Header.Get("Origin"), "https://") || v.r.Header.Get("X-Forwarded-Proto") == "https"
}

type signInView struct {
	Key, Next, Problem string
	Plain              bool
}

func signInForm(v *visit) {
	v.Title = "Sign in"
	v.SignIn = &signInView{Key: v.r.PostForm.Get("key"), Next: localPath(v.r.Form.Get("next")), Plain: !v.secure()}
	if v.Policy.Open() {
		v.redirect = v.SignIn.Next
	}
}

func signIn(v *visit) {
	signInForm(v)
	key, secret := strings.TrimSpace(v.SignIn.Key), v.r.PostForm.Get("secret")
	if _, err := v.Policy.Login(key, secret, v.from(), v.now); err != nil {
		v.status, v.SignIn.Problem = http.StatusForbidden, "The key is unknown or the secret is wrong. After many wrong secrets, wait a moment."
		return
	}
	if !v.Policy.Open() {
		v.setCookie(sessionCookie, v.Sessions.Begin(key, secret), session.Duration)
	}
	v.redirect = v.SignIn.Next
}

func signOut(v *visit) {
	v.setCookie(sessionCookie, "", 0)
	if cookie, err := v.r.Cookie(sessionCookie); err == nil {
		if err := v.Sessions.End(v.ctx, cookie.Value); err != nil {
			v.fail(http.StatusServiceUnavailable, "this browser is signed out, but the server that keeps its session could not be told: %w", err)
			return
		}
	}
	v.redirect = "/sign-in"
}

// localPath keeps a link to the sign-in page from leading on to another site. Browsers
// take a backslash for a slash, and skip tabs and line ends.
func localPath(target string) string {
	if !strings.HasPrefix(target, "/") || strings.HasPrefix(target, "//") || strings.ContainsAny(target, "\\\t\r\n") {
		return "/"
	}
	return target
}
