package admin

import (
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAccessControl(t *testing.T) {
	const local, public, api = "127.0.0.1", "0.0.0.0", "/api/v1/topics"
	for name, c := range map[string]struct {
		listener, token, path string
		headers               []string
		expected              int
	}{
		"loopback is open":                  {local, "", api, nil, 200},
		"by name":                           {local, "", api, []string{"Host: LocalHost:8081"}, 200},
		"by IPv6":                           {"::1", "", api, []string{"Host: [::1]:8081"}, 200},
		"its own page":                      {local, "", api, []string{"Origin: http://127.0.0.1:8081", "Sec-Fetch-Site: same-origin"}, 200},
		"another site":                      {local, "", api, []string{"Sec-Fetch-Site: cross-site"}, 403},
		"another port":                      {local, "", api, []string{"Sec-Fetch-Site: same-site"}, 403},
		"an old browser":                    {local, "", api, []string{"Origin: http://127.0.0.1:3000"}, 403},
		"a sandboxed page":                  {local, "", api, []string{"Origin: null"}, 403},
		"a link to the console":             {local, "", "/", []string{"Sec-Fetch-Site: cross-site"}, 200},
		"a rebound name":                    {local, "", api, []string{"Host: rebound.invalid:8081", "Sec-Fetch-Site: same-origin"}, 403},
		"a name with the same prefix":       {local, "", api, []string{"Host: 127.0.0.1.invalid"}, 403},
		"metrics by a rebound name":         {local, "", "/metrics", []string{"Host: rebound.invalid"}, 403},
		"the same with a token set":         {local, "t", "/metrics", []string{"Host: rebound.invalid"}, 401},
		"a proxy that has the token":        {local, "t", api, []string{"Host: proxy.invalid", "Authorization: Bearer t"}, 200},
		"a token is required on loopback":   {local, "t", api, nil, 401},
		"cross-site with a cached password": {local, "t", api, []string{"Authorization: Basic dTp0", "Sec-Fetch-Site: cross-site"}, 403},
		"public with no token set":          {public, "", api, nil, 401},
		"an empty token is none":            {public, "", api, []string{"Authorization: Bearer "}, 401},
		"the console on a public address":   {public, "t", "/", nil, 401},
		"a wrong token":                     {public, "t", api, []string{"Authorization: Bearer u"}, 401},
		"a bearer token":                    {public, "t", api, []string{"Authorization: Bearer t"}, 200},
		"a password":                        {public, "t", api, []string{"Authorization: Basic dTp0"}, 200},
		"its own header":                    {public, "t", api, []string{tokenHeader + ": t", "Authorization: Bearer the-proxy's"}, 200},
		"health on a public address":        {public, "t", "/healthz", nil, 200},
		"readiness on a public address":     {public, "", "/readyz", []string{"Host: pod.invalid"}, 200},
		"metrics on a public address":       {public, "t", "/metrics", []string{"Host: pod.invalid"}, 200},
		"a delivery":                        {local, "", api, []string{"Kn-Namespace: shop"}, 403},
		"a path with the same prefix":       {public, "t", "/metrics/.." + api, nil, 401},
	} {
		r := httptest.NewRequest(http.MethodGet, "http://127.0.0.1:8081"+c.path, nil)
		for _, header := range c.headers {
			name, value, _ := strings.Cut(header, ": ")
			r.Header.Set(name, value)
			if name == "Host" {
				r.Host = value
			}
		}
		w, handlerCalled := httptest.NewRecorder(), false
		newAccessHandler(c.token, &net.TCPAddr{IP: net.ParseIP(c.listener)}, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { handlerCalled = true })).ServeHTTP(w, r)
		if w.Code != c.expected || handlerCalled != (c.expected == http.StatusOK) {
			t.Errorf("%s: got %d, expected %d: %s", name, w.Code, c.expected, w.Body)
		}
	}
}
