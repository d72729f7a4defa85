// Package socket makes TCP connections cheaper for many short exchanges.
//
// Their time goes mostly on system calls. A Conn makes fewer of them, and on
// Linux hides them from the scheduler: a socket in Go never blocks, so handing
// its processor to another thread only adds wake-ups.
package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
)

// Conn is a TCP connection for one reader and one writer at a time.
type Conn struct {
	*net.TCPConn
	raw     syscall.RawConn
	in, out transfer
	// These are bound once, since a closure for each call would be allocated.
	read, write, writeAndWait func(fd uintptr) bool
	writeStarted              bool
}

// transfer is a read or a write in progress.
type transfer struct {
	buffers [2][]byte
	n       int
	errno   syscall.Errno
}

// New wraps a TCP connection, and returns any other as it is.
func New(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return conn
	}
	c := &Conn{TCPConn: tcp, raw: raw}
	c.read, c.write, c.writeAndWait = c.tryRead, c.tryWrite, c.tryWriteAndWait
	return c
}

// Listener wraps each connection that it accepts.
type Listener struct{ net.Listener }

// Accept implements net.Listener.
func (l Listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return New(conn), err
}

func (c *Conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	c.in = transfer{buffers: [2][]byte{p}}
	n, err := c.finishTransfer(&c.in, "read", c.raw.Read(c.read))
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (c *Conn) tryRead(fd uintptr) bool {
	for {
		if c.in.n, c.in.errno = readSocket(fd, c.in.buffers[0]); c.in.errno != syscall.EINTR {
			return c.in.errno != syscall.EAGAIN
		}
	}
}

func (c *Conn) Write(p []byte) (int, error) {
	c.out = transfer{buffers: [2][]byte{p}}
	return c.finishTransfer(&c.out, "write", c.raw.Write(c.write))
}

func (c *Conn) tryWrite(fd uintptr) bool {
	for b := &c.out.buffers; len(b[0])+len(b[1]) > 0; {
		if len(b[0]) == 0 {
			b[0], b[1] = b[1], nil
		}
		var n int
		if n, c.out.errno = writeSocket(fd, b[0], b[1]); c.out.errno != 0 && c.out.errno != syscall.EINTR {
			return c.out.errno != syscall.EAGAIN
		}
		first := min(n, len(b[0]))
		b[0], b[1], c.out.n = b[0][first:], b[1][n-first:], c.out.n+n
	}
	return true
}

// Ask writes head and body, and then waits until the socket is readable,
// which saves a read that would return EAGAIN. Bytes that arrived before the call do
// not end the wait, so the peer must send only in response to a request.
func (c *Conn) Ask(head, body []byte) error {
	c.out, c.writeStarted = transfer{buffers: [2][]byte{head, body}}, false
	err := c.raw.Read(c.writeAndWait)
	if err == nil && c.out.errno == syscall.EAGAIN {
		err = c.raw.Write(c.write)
	}
	_, err = c.finishTransfer(&c.out, "write", err)
	return err
}

// tryWriteAndWait runs after RawConn.Read has reset the poller, so a response that
// arrives right after the write still wakes the reader.
func (c *Conn) tryWriteAndWait(fd uintptr) bool {
	if c.writeStarted {
		return true
	}
	c.writeStarted = true
	return !c.tryWrite(fd) || c.out.errno != 0
}

func (c *Conn) finishTransfer(t *transfer, op string, err error) (int, error) {
	t.buffers = [2][]byte{}
	if err == nil && t.errno != 0 {
		err = &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: os.NewSyscallError(op, t.errno)}
	}
	return t.n, err
}

// IsIdle reports whether the peer has neither closed the connection nor sent
// anything that is unread.
func (c *Conn) IsIdle() bool {
	var peekErr error
	err := c.raw.Control(func(fd uintptr) {
		var b [1]byte
		_, _, peekErr = syscall.Recvfrom(int(fd), b[:], syscall.MSG_PEEK)
	})
	return err == nil && errors.Is(peekErr, syscall.EAGAIN)
}
