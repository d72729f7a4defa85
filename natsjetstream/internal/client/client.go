// Package client connects to a NATS server, external or embedded, and writes to its streams.
package client

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"backstop.dev/natsjetstream/internal/config"
	"backstop.dev/natsjetstream/internal/embedded"
)

const (
	// RequestTimeout bounds one request to the server.
	RequestTimeout = 10 * time.Second
	maxBulkPulls   = 12
)

// Client is one connection, which all topics on a server share.
type Client struct {
	Conn *nats.Conn
	JS   jetstream.JetStream
	// ID identifies this replica as the holder of a lease.
	ID string
	// Embedded is nil for an external server.
	Embedded *embedded.Server
	// BulkPulls is a semaphore for large pulls, so that many backlogs at once do
	// not overflow the server's buffer for this client.
	BulkPulls chan struct{}

	session      atomic.Pointer[Session]
	connectError atomic.Pointer[error]
}

// Session is a context that lasts from a connect to the next disconnect. No message is lost within it.
type Session struct {
	context.Context
	// Replaced is closed once a later session has begun.
	Replaced chan struct{}
	cancel   context.CancelFunc
}

func newSession() *Session {
	ctx, cancel := context.WithCancel(context.Background())
	return &Session{Context: ctx, Replaced: make(chan struct{}), cancel: cancel}
}

// Dial connects to the server that connection names or, if it has no URL, starts an embedded one.
func Dial(connection config.Connection, o embedded.Options) (*Client, error) {
	options, err := connection.GetClientOptions()
	if err != nil {
		return nil, err
	}
	c := &Client{ID: nats.NewInbox(), BulkPulls: make(chan struct{}, maxBulkPulls)}
	c.session.Store(newSession())
	if connection.URL == "" {
		if c.Embedded, err = embedded.Start(o); err != nil {
			return nil, err
		}
		options = append(options, nats.InProcessServer(c.Embedded))
	}
	c.Conn, err = nats.Connect(connection.URL, append(options,
		nats.Name("backstop"), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		// With no buffer, an event that was refused during an outage is not stored after it.
		nats.ReconnectBufSize(-1),
		nats.PingInterval(5*time.Second), nats.FlusherTimeout(RequestTimeout), nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			o.Logger.Warn("lost the connection to NATS", "error", err)
			c.GetSession().cancel()
		}),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) { c.connectError.Store(&err) }),
		nats.ReconnectHandler(func(*nats.Conn) {
			o.Logger.Info("connected to NATS again")
			c.connectError.Store(nil)
			previous := c.session.Swap(newSession())
			previous.cancel()
			close(previous.Replaced)
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			o.Logger.Warn("NATS reports an error", "error", err)
		}),
	)...)
	if err != nil {
		err = fmt.Errorf("cannot connect to NATS: %w", err)
	} else if err = checkVersion(c.Conn.ConnectedServerVersion()); err == nil {
		c.JS, err = jetstream.New(c.Conn, jetstream.WithDefaultTimeout(RequestTimeout),
			jetstream.WithPublishAsyncTimeout(RequestTimeout), jetstream.WithPublishAsyncMaxPending(50_000))
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func checkVersion(version string) error {
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil || major < 2 || major == 2 && minor < 12 {
		return fmt.Errorf("the NATS server is too old: it is version %.20q, and Backstop needs 2.12 or later", version)
	}
	return nil
}

// GetSession returns the current session or, during an outage, the last one.
func (c *Client) GetSession() *Session { return c.session.Load() }

// SyncsEachWrite reports whether the server is known to sync every write and deletion.
func (c *Client) SyncsEachWrite() bool { return c.Embedded != nil && c.Embedded.SyncAlways }

// Check returns the reason that the server cannot be reached. It does no I/O.
func (c *Client) Check() error {
	if c.GetSession().Err() == nil {
		return nil
	}
	if cause := c.connectError.Load(); cause != nil {
		return fmt.Errorf("not connected to NATS: %w", *cause)
	}
	return errors.New("not connected to NATS")
}

// ExplainError replaces the errors of nats.go that do not name their cause.
func (c *Client) ExplainError(err error) error {
	switch {
	case err == nil:
	case c.Check() != nil:
		return c.Check()
	case errors.Is(err, nats.ErrNoResponders):
		return fmt.Errorf("JetStream is not enabled or not running on the NATS server: %w", err)
	}
	return err
}

// HasErrorCode reports whether the JetStream API returned err with the code.
func HasErrorCode(err error, code server.ErrorIdentifier) bool {
	apiError, ok := errors.AsType[*jetstream.APIError](err)
	return ok && apiError.ErrorCode == jetstream.ErrorCode(code)
}

// Close closes the connection, and stops an embedded server.
func (c *Client) Close() {
	if c.Conn != nil {
		c.Conn.Close() // each reader has already waited for its own acks
	}
	c.GetSession().cancel()
	if c.Embedded != nil {
		c.Embedded.Close()
	}
}
