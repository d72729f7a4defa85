package kube

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"

	"backstop.dev/conformance/rig"
)

const egressSocket = "egress.sock"

// Serve routes a Service to a loopback address.
func (c *Cluster) Serve(namespace, service, address string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.externalEndpoints[namespace+"/"+service] = address
}

func (c *Cluster) listenForNetwork() (listeners []net.Listener, err error) {
	for _, endpoint := range [][2]string{{"unix", c.getPath(egressSocket)}, {"tcp", "127.0.0.1:0"}} {
		l, err := net.Listen(endpoint[0], endpoint[1])
		if err != nil {
			return nil, err
		}
		listeners, c.closers = append(listeners, l), append(c.closers, l.Close)
	}
	c.ServiceProxy = listeners[1].Addr().String()
	return listeners, nil
}

// serveNetwork does what cluster DNS and kube-proxy would, as a CONNECT proxy. It
// keeps the Services in a cache, so it works while the API server is down.
func (c *Cluster) serveNetwork(ctx context.Context, listeners []net.Listener) error {
	watchContext, stop := context.WithCancel(context.WithoutCancel(ctx))
	c.closers = append(c.closers, func() error { stop(); return nil })
	factory := informers.NewSharedInformerFactory(c.Kube, 0)
	c.services = factory.Core().V1().Services().Lister()
	factory.Start(watchContext.Done())
	factory.WaitForCacheSync(ctx.Done())
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		upstream, err := c.Dial(r.Context(), "tcp", r.Host)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer upstream.Close()
		if downstream, _, err := http.NewResponseController(w).Hijack(); err == nil {
			defer downstream.Close()
			fmt.Fprint(downstream, "HTTP/1.1 200 OK\r\n\r\n")
			copyBidirectionally(downstream, upstream)
		}
	})}
	for _, l := range listeners {
		go func() { _ = server.Serve(l) }() // it returns when l is closed
	}
	return ctx.Err()
}

// copyBidirectionally copies between a and b until either direction ends.
func copyBidirectionally(a, b io.ReadWriter) {
	done := make(chan int64, 2)
	go func() { n, _ := io.Copy(a, b); done <- n }()
	go func() { n, _ := io.Copy(b, a); done <- n }()
	<-done
}

// Dial connects to a Service by its name or cluster IP, or to a loopback address.
// It looks up no name, and rejects anything else.
func (c *Cluster) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if rig.CheckLoopback(address) != nil {
		endpoints, err := c.Endpoints(address)
		if err != nil {
			return nil, err
		}
		address = endpoints[rand.IntN(len(endpoints))]
	}
	if err := rig.CheckLoopback(address); err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

// Endpoints returns the loopback addresses behind a Service's host:port.
func (c *Cluster) Endpoints(address string) (endpoints []string, err error) {
	host, port, _ := net.SplitHostPort(address)
	service := c.findService(host)
	// The cache may lag behind a new Service, as cluster DNS would be.
	for deadline := time.Now().Add(10 * time.Second); service == nil && time.Now().Before(deadline); service = c.findService(host) {
		time.Sleep(20 * time.Millisecond)
	}
	if service != nil && service.Spec.Type == corev1.ServiceTypeExternalName {
		service = c.findService(service.Spec.ExternalName)
	}
	if service == nil {
		return nil, fmt.Errorf("no such Service: %s", host)
	}
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return strconv.Itoa(int(p.Port)) == port })
	if i < 0 {
		return nil, fmt.Errorf("%s has no port %s", host, port)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if endpoint := c.externalEndpoints[service.Namespace+"/"+service.Name]; endpoint != "" {
		return []string{endpoint}, nil
	}
	for _, pod := range c.pods {
		if pod.Namespace == service.Namespace && len(service.Spec.Selector) > 0 && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels)) {
			endpoints = append(endpoints, pod.addresses[service.Spec.Ports[i].TargetPort.String()])
		}
	}
	if len(endpoints) == 0 {
		return nil, fmt.Errorf("%s has no ready pod", host)
	}
	return endpoints, nil
}

func (c *Cluster) findService(host string) *corev1.Service {
	if parts := strings.Split(host, "."); len(parts) >= 3 && parts[2] == "svc" {
		service, _ := c.services.Services(parts[1]).Get(parts[0]) // nil means not found
		return service
	}
	all, _ := c.services.List(labels.Everything()) // listing a cache cannot fail
	if i := slices.IndexFunc(all, func(s *corev1.Service) bool { return s.Spec.ClusterIP == host }); i >= 0 {
		return all[i]
	}
	return nil
}
