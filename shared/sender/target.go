// Package sender posts events over HTTP/1.1 and returns the responses.
//
// It keeps its own connections, and leaves parsing to fasthttp. A stock client
// would copy every header twice, retry on its own, and read response
// bodies that are not needed.
package sender

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"backstop.dev/shared/event"
	"backstop.dev/shared/model"
	"backstop.dev/shared/socket"
	"backstop.dev/shared/trust"
)

// Options are the same for all of a process's targets.
type Options struct {
	// Limits bound a reply.
	Limits event.Limits
	// Dial connects to a host and port. The default uses TCP, and no proxy.
	Dial func(ctx context.Context, address string) (net.Conn, error)
	// TLS returns the configuration for a new connection. The default trusts the
	// system's certificates and the destination's CACerts.
	TLS func(model.Destination) (*tls.Config, error)
	// Token returns the bearer token for a destination that has an Audience.
	Token func(ctx context.Context, namespace, serviceAccount, audience string) (string, error)
	// Open, if set, counts the connections that are open or being made.
	Open *atomic.Int64
}

// Identity is the ServiceAccount whose tokens a target sends.
type Identity struct {
	Namespace, ServiceAccount string
}

// Target is one destination with its idle connections.
type Target struct {
	abort         context.Context
	destination   model.Destination
	authenticator Authenticator // nil for none
	options       Options

	address, serverName string // serverName is empty without TLS
	requestPrefix       string // the request line and the headers that never change
	err                 error  // why no request can be made
	secrets             []string

	mu        sync.Mutex
	idle      []*conn // the most recently used is last
	idleTimer *time.Timer
	retired   bool
}

// NewTarget prepares a destination. Cancelling abort cancels every request.
func NewTarget(abort context.Context, d model.Destination, identity Identity, o Options) *Target {
	if o.Open == nil {
		o.Open = new(atomic.Int64)
	}
	t := &Target{abort: abort, destination: d, options: o}
	u, err := url.Parse(d.URL)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		t.err = fmt.Errorf("%s is not an http or https URL", d.Redacted())
		return t
	}
	port := u.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[u.Scheme]
	}
	t.address = net.JoinHostPort(u.Hostname(), port)
	if u.Scheme == "https" {
		t.serverName = u.Hostname()
	}
	t.requestPrefix = "POST " + strings.ReplaceAll(u.RequestURI(), " ", "%20") + " HTTP/1.1\r\nHost: " + u.Host +
		"\r\nUser-Agent: backstop\r\nKn-Namespace: " + url.PathEscape(identity.Namespace) + "\r\n"
	if d.Audience != "" && o.Token != nil {
		t.authenticator = tokenAuthenticator{o.Token, identity, d.Audience}
	} else if u.User != nil {
		t.requestPrefix += "Authorization: Basic " + encodeBasicAuth(u.User) + "\r\n"
	}
	t.secrets = extractSecrets(u)
	return t
}

// Retire closes the idle connections, and each other one when its request ends.
func (t *Target) Retire() {
	t.mu.Lock()
	t.retired = true
	t.mu.Unlock()
	t.closeExpiredConns()
}

func (t *Target) dial(deadline time.Time) (c *conn, err error) {
	t.options.Open.Add(1)
	defer func() {
		if c == nil {
			t.options.Open.Add(-1)
		}
	}()
	ctx, cancel := context.WithDeadline(t.abort, deadline)
	defer cancel()
	dial := t.options.Dial
	if dial == nil {
		dial = dialTCP
	}
	raw, err := dial(ctx, t.address)
	if err != nil {
		return nil, err
	}
	raw = socket.New(raw)
	stream := raw
	if t.serverName != "" {
		if stream, err = t.handshakeTLS(ctx, raw); err != nil {
			raw.Close()
			return nil, err
		}
	}
	return newConn(t.abort, raw, stream), nil
}

func dialTCP(ctx context.Context, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
}

func (t *Target) handshakeTLS(ctx context.Context, raw net.Conn) (net.Conn, error) {
	configure := t.options.TLS
	if configure == nil {
		configure = func(d model.Destination) (*tls.Config, error) { return trust.NewDestinationConfig(d.CACerts) }
	}
	config, err := configure(t.destination)
	if err != nil {
		return nil, err
	}
	config = config.Clone()
	config.ServerName, config.NextProtos = t.serverName, []string{"http/1.1"}
	client := tls.Client(raw, config)
	return client, client.HandshakeContext(ctx)
}
