package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

const idleTimeout = time.Minute

// Connections is a pool of broker connections. Each carries one request at a
// time, so a long poll or a rebalance delays no other request.
type Connections struct {
	config     sarama.Config
	shortSlots chan struct{}

	mu   sync.Mutex
	idle map[string][]*connection // by address, least recently used first
}

func newConnections(config sarama.Config) *Connections {
	config.Net.MaxOpenRequests = 1
	config.Net.ReadTimeout = time.Hour // each request has a context with a timeout
	return &Connections{config: config, shortSlots: make(chan struct{}, maxShortRequests), idle: map[string][]*connection{}}
}

// connection keeps the socket, because Broker.Close waits for the request in flight.
type connection struct {
	broker   *sarama.Broker
	socket   net.Conn
	lastUsed time.Time
}

// Dial gives sarama the socket, which is already connected.
func (c *connection) Dial(string, string) (net.Conn, error) { return c.socket, nil }

func closeConnections(connections ...*connection) {
	for _, c := range connections {
		_ = c.socket.Close()
		_ = c.broker.Close()
	}
}

func (p *Connections) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, connections := range p.idle {
		closeConnections(connections...)
	}
	clear(p.idle)
}

func (p *Connections) takeIdle(address string) *connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.idle[address]
	for len(idle) > 0 && time.Since(idle[0].lastUsed) > idleTimeout {
		closeConnections(idle[0])
		idle = slices.Delete(idle, 0, 1)
	}
	p.idle[address] = idle[:max(len(idle)-1, 0)]
	if len(idle) == 0 {
		return nil
	}
	return idle[len(idle)-1]
}

func (p *Connections) acquire(ctx context.Context, address string) (*connection, error) {
	if c := p.takeIdle(address); c != nil {
		return c, nil
	}
	socket, err := (&net.Dialer{Timeout: requestTimeout / 2}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c := &connection{broker: sarama.NewBroker(address), socket: socket}
	config := p.config
	config.Net.Proxy.Enable, config.Net.Proxy.Dialer = true, c
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	if err = c.broker.Open(&config); err == nil {
		_, err = c.broker.Connected()
	}
	if err != nil {
		closeConnections(c)
		return nil, fmt.Errorf("the handshake failed (check the TLS and SASL settings): %w", err)
	}
	return c, nil
}

// Send sends one request, which the broker may hold for up to maxWait.
func Send[Q, R any](ctx context.Context, p *Connections, address string, maxWait time.Duration, method func(*sarama.Broker, Q) (R, error), request Q) (response R, err error) {
	ctx, cancel := context.WithTimeout(ctx, maxWait+requestTimeout)
	defer cancel()
	c, err := p.acquire(ctx, address)
	if err != nil {
		return response, fmt.Errorf("connecting to Kafka at %s: %w", address, err)
	}
	stopClosing := context.AfterFunc(ctx, func() { _ = c.socket.Close() })
	response, err = method(c.broker, request)
	isOpen := stopClosing()
	p.mu.Lock()
	defer p.mu.Unlock()
	if isOpen && err == nil {
		c.lastUsed = time.Now()
		p.idle[address] = append(p.idle[address], c)
		return response, nil
	}
	closeConnections(c)
	if err == nil {
		return response, nil
	}
	if !isOpen {
		err = ctx.Err()
	}
	if !errors.Is(err, context.Canceled) { // the broker's idle connections have probably failed too
		closeConnections(p.idle[address]...)
		delete(p.idle, address)
	}
	return response, fmt.Errorf("no response from Kafka at %s: %w", address, err)
}

// sendShort is Send, limited to maxShortRequests concurrent calls.
func sendShort[Q, R any](ctx context.Context, p *Connections, address string, method func(*sarama.Broker, Q) (R, error), request Q) (response R, err error) {
	select {
	case p.shortSlots <- struct{}{}:
		defer func() { <-p.shortSlots }()
		return Send(ctx, p, address, 0, method, request)
	case <-ctx.Done():
		return response, ctx.Err()
	}
}
