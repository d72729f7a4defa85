package sender

import (
	"bufio"
	"context"
	"net"
	"slices"
	"time"

	"backstop.dev/shared/socket"
)

const (
	dialTimeout = 30 * time.Second
	idleTimeout = 30 * time.Second
	// A connection that was idle for this long is checked before it is used.
	idleCheckThreshold = 2 * time.Millisecond
)

type conn struct {
	net.Conn
	raw            net.Conn
	reader         *bufio.Reader
	stopAbortWatch func() bool
	idleSince      time.Time // zero for a new connection
}

func newConn(abort context.Context, raw, stream net.Conn) *conn {
	return &conn{
		Conn: stream, raw: raw, reader: bufio.NewReader(stream),
		stopAbortWatch: context.AfterFunc(abort, func() { raw.Close() }),
	}
}

// closeConn closes the socket itself, since sending a TLS close_notify can block.
func (t *Target) closeConn(c *conn) {
	c.stopAbortWatch()
	c.raw.Close()
	t.options.Open.Add(-1)
}

// isIdle reports whether the server has neither closed the connection nor sent
// anything since its last response. A request on such a connection would fail
// without reaching the subscriber, and cost the event an attempt.
func (c *conn) isIdle() bool {
	tcp, ok := c.raw.(*socket.Conn)
	return !ok || tcp.IsIdle()
}

// send writes a request. It may also wait until the response begins.
func (c *conn) send(head, body []byte) error {
	// On a new connection the server may have sent bytes already, which Ask
	// would not notice.
	if tcp, ok := c.Conn.(*socket.Conn); ok && !c.idleSince.IsZero() {
		return tcp.Ask(head, body)
	}
	_, err := c.Write(head)
	if err == nil && len(body) > 0 {
		_, err = c.Write(body)
	}
	return err
}

// takeIdleConn returns an idle connection, or nil.
func (t *Target) takeIdleConn(now time.Time) *conn {
	for {
		t.mu.Lock()
		last := len(t.idle) - 1
		if last < 0 {
			t.mu.Unlock()
			return nil
		}
		c := t.idle[last]
		t.idle[last], t.idle = nil, t.idle[:last]
		t.mu.Unlock()
		if now.Sub(c.idleSince) < idleCheckThreshold || c.isIdle() {
			return c
		}
		t.closeConn(c)
	}
}

func (t *Target) putIdleConn(c *conn, now time.Time) {
	c.idleSince = now
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.retired {
		t.closeConn(c)
		return
	}
	t.idle = append(t.idle, c)
	if t.idleTimer == nil {
		t.idleTimer = time.AfterFunc(idleTimeout, t.closeExpiredConns)
	}
}

func (t *Target) closeExpiredConns() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.idle = slices.DeleteFunc(t.idle, func(c *conn) bool {
		stale := t.retired || time.Since(c.idleSince) >= idleTimeout
		if stale {
			t.closeConn(c)
		}
		return stale
	})
	if t.idleTimer != nil {
		t.idleTimer.Stop()
		t.idleTimer = nil
	}
	if len(t.idle) > 0 {
		t.idleTimer = time.AfterFunc(idleTimeout, t.closeExpiredConns)
	}
}
