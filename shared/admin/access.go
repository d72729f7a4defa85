package admin

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"backstop.dev/shared/bearer"
)

// tokenHeader carries the token through a proxy that consumes the Authorization header, as
// the Kubernetes API server does.
const tokenHeader = "X-Backstop-Token"

// deliveryHeader is on every request to a subscriber, reply target or dead letter sink.
const deliveryHeader = "Kn-Namespace"

// accessHandler is the middleware that authenticates and authorizes admin requests.
type accessHandler struct {
	token    bearer.Token
	loopback bool
	origins  http.CrossOriginProtection
	next     http.Handler
}

func newAccessHandler(token string, listener net.Addr, next http.Handler) *accessHandler {
	tcp, _ := listener.(*net.TCPAddr)
	return &accessHandler{token: bearer.New(token), loopback: tcp != nil && tcp.IP.IsLoopback(), next: next}
}

func (a *accessHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "+
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
	p := a.checkAccess(r)
	if p == nil {
		a.next.ServeHTTP(w, r)
		return
	}
	if p.Status == http.StatusUnauthorized {
		h.Add("WWW-Authenticate", `Bearer realm="Backstop"`)
		if a.token.IsSet() {
			h.Add("WWW-Authenticate", `Basic realm="Backstop: the password is the admin token"`)
		}
	}
	writeProblem(w, p)
}

func (a *accessHandler) checkAccess(r *http.Request) *Problem {
	path := r.URL.Path
	switch {
	// Otherwise a subscription with this address as its subscriber could call the API from loopback.
	case r.Header[deliveryHeader] != nil:
		return newProblem(http.StatusForbidden, "events may not be delivered to the admin address")
	// Other sites may link to the console's page, which contains no data.
	case path != "/" && a.isCrossOrigin(r):
		return newProblem(http.StatusForbidden, "pages from another origin may not use the admin address")
	case a.isAuthenticated(r), path == "/healthz":
		return nil
	// DNS rebinding: a page whose host name resolves to 127.0.0.1 passes the origin check.
	case a.loopback && !isLoopbackHost(r.Host):
		if !a.token.IsSet() {
			return newProblem(http.StatusForbidden, "without a token, the admin address accepts only localhost and loopback addresses: set --admin-token to use another name")
		}
	case path == "/readyz", path == "/metrics", a.loopback && !a.token.IsSet():
		return nil
	case !a.token.IsSet():
		return newProblem(http.StatusUnauthorized, "the admin address is not on loopback, so this needs a token, and the dispatcher has none: start it with --admin-token")
	}
	return newProblem(http.StatusUnauthorized, "the admin token is missing or wrong: give it as --admin-token, as a bearer token, or in a browser as the password")
}

// isCrossOrigin checks r as a POST, because http.CrossOriginProtection allows every GET.
func (a *accessHandler) isCrossOrigin(r *http.Request) bool {
	asWrite := *r
	asWrite.Method = http.MethodPost
	return a.origins.Check(&asWrite) != nil
}

func (a *accessHandler) isAuthenticated(r *http.Request) bool {
	_, password, _ := r.BasicAuth()
	return a.token.Authorizes(r.Header.Get("Authorization")) || a.token.Matches(r.Header.Get(tokenHeader)) || a.token.Matches(password)
}

func isLoopbackHost(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}
