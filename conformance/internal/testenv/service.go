package testenv

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/respond"
)

// serviceName is the one Service that cases refer to.
const serviceName = "event-display"

// serviceRouter is the server behind that Service. Its URL is fixed before any
// case runs, so it routes each request to an Endpoint by the event's subject.
type serviceRouter struct {
	url                  string
	endpointsByNamespace sync.Map
}

func startServiceRouter(t *testing.T) *serviceRouter {
	router := &serviceRouter{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if endpoint, ok := router.endpointsByNamespace.Load(r.Header.Get("Ce-Subject")); ok {
			endpoint.(*Endpoint).ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusGone)
		}
	}))
	t.Cleanup(server.Close)
	router.url = server.URL
	return router
}

// StartServiceEndpoint returns the Service, and the Endpoint that receives its
// events whose subject is c.Namespace.
func (c *Context) StartServiceEndpoint(responder respond.Func) (harness.Resource, *Endpoint) {
	endpoint := c.NewUnstartedEndpoint(responder)
	c.Deployment.service.endpointsByNamespace.Store(c.Namespace, endpoint)
	return harness.Resource{APIVersion: "v1", Kind: "Service"}.Named(c.Namespace, serviceName), endpoint
}
