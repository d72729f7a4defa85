package modelsync

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// NewServiceProxyDialer returns a dial function for a dispatcher outside the cluster's
// network. It connects to hosts in the svc domain through an HTTP CONNECT proxy, without a
// DNS lookup, and to other hosts directly.
func NewServiceProxyDialer(proxy string) func(context.Context, string) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: 30 * time.Second}
	return func(ctx context.Context, address string) (net.Conn, error) {
		host, _, _ := net.SplitHostPort(address)
		if !slices.Contains(strings.Split(host, "."), "svc") {
			return dialer.DialContext(ctx, "tcp", address)
		}
		conn, err := dialer.DialContext(ctx, "tcp", proxy)
		if err != nil {
			return nil, err
		}
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		if err := requestTunnel(conn, address); err != nil {
			conn.Close()
			return nil, fmt.Errorf("reaching %s through the service proxy: %w", address, err)
		}
		return conn, nil
	}
}

func requestTunnel(conn net.Conn, address string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address}
	if err := request.Write(conn); err != nil {
		return err
	}
	// In HTTP and TLS the client sends first, so the reader buffers only the CONNECT response.
	response, err := http.ReadResponse(bufio.NewReader(conn), request)
	if err != nil {
		return err
	}
	// The response body is the tunnel itself: closing it would block until the tunnel ends.
	response.Body = http.NoBody
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("unexpected HTTP status %s", response.Status)
	}
	return nil
}
