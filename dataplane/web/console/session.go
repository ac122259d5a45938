package console

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/access"
)

// A session is a cookie that the user's own secret has signed. So every member of a group
// accepts it without shared state, and a change of the secret ends it.
//
//	key : end (Unix seconds) : HMAC-SHA256 of both, in hex
const (
	sessionCookie   = "millrace-session"
	sessionDuration = 12 * time.Hour
)

func (c *console) session(key string, end int64) (token string, known bool) {
	_, secret, known := c.Policy.Credentials([]byte(key))
	mac := hmac.New(sha256.New, []byte(secret))
	fmt.Fprintf(mac, "%s:%s:%d", sessionCookie, key, end)
	return fmt.Sprintf("%s:%d:%x", key, end, mac.Sum(nil)), known
}

func (v *visit) from() netip.Addr {
	from, _ := netip.ParseAddrPort(v.r.RemoteAddr) // an unknown address is in no network
	return from.Addr()
}

// identify also takes the API's Basic credentials, which a proxy in front may add.
func (v *visit) identify() access.Caller {
	if cookie, err := v.r.Cookie(sessionCookie); err == nil {
		key, rest, _ := strings.Cut(cookie.Value, ":")
		rest, _, _ = strings.Cut(rest, ":")
		end, _ := strconv.ParseInt(rest, 10, 64)
		if token, known := v.session(key, end); known && hmac.Equal([]byte(token), []byte(cookie.Value)) && v.now.Unix() < end {
			return v.Policy.Verified(key, v.from())
		}
	}
	if key, secret, given := v.r.BasicAuth(); given {
		if caller, err := v.Policy.Login(key, secret, v.from()); err == nil {
			return caller
		}
	}
	return v.Policy.Anonymous(v.from())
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
	key := strings.TrimSpace(v.SignIn.Key)
	if _, err := v.Policy.Login(key, v.r.PostForm.Get("secret"), v.from()); err != nil {
		v.status, v.SignIn.Problem = http.StatusForbidden, "The key is unknown or the secret is wrong."
		return
	}
	if token, known := v.session(key, v.now.Add(sessionDuration).Unix()); known {
		v.setCookie(sessionCookie, token, sessionDuration)
	}
	v.redirect = v.SignIn.Next
}

func signOut(v *visit) {
	v.setCookie(sessionCookie, "", 0)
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
