package main

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// proxy is a TCP proxy in front of one server, which can be disconnected or slowed.
type proxy struct {
	listener net.Listener
	delay    atomic.Int64

	mu sync.Mutex
	// connected is cancelled by disconnect, which closes every connection.
	connected         context.Context
	cancelConnections context.CancelFunc
}

func startProxy(listenAddress, serverAddress string) (*proxy, error) {
	listener, err := net.Listen("tcp", listenAddress)
	if err != nil {
		return nil, err
	}
	p := &proxy{listener: listener}
	p.reconnect()
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.forwardConnection(client, serverAddress)
		}
	}()
	return p, nil
}

func (p *proxy) reconnect() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.connected, p.cancelConnections = context.WithCancel(context.Background())
}

// disconnect drops the data in transit, and closes every connection until reconnect.
func (p *proxy) disconnect() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cancelConnections()
}

func (p *proxy) close() error {
	p.disconnect()
	return p.listener.Close()
}

func (p *proxy) forwardConnection(client net.Conn, serverAddress string) {
	defer func() { _ = client.Close() }() // the peer observes any error
	p.mu.Lock()
	ctx, cancel := context.WithCancel(p.connected)
	p.mu.Unlock()
	defer cancel()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", serverAddress)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	go func() { p.copy(client, server); cancel() }()
	go func() { p.copy(server, client); cancel() }()
	<-ctx.Done()
}

func (p *proxy) copy(to, from net.Conn) {
	for buffer := make([]byte, 64<<10); ; {
		n, readErr := from.Read(buffer)
		time.Sleep(time.Duration(p.delay.Load()))
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}
