//go:build !linux

package socket

import (
	"errors"
	"syscall"
)

func readSocket(fd uintptr, p []byte) (int, syscall.Errno) { return toErrno(syscall.Read(int(fd), p)) }

func writeSocket(fd uintptr, first, _ []byte) (int, syscall.Errno) {
	return toErrno(syscall.Write(int(fd), first))
}

func toErrno(n int, err error) (int, syscall.Errno) {
	errno, _ := errors.AsType[syscall.Errno](err)
	return max(n, 0), errno
}
