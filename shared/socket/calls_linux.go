package socket

import (
	"syscall"
	"unsafe"
)

// maxBytesPerCall keeps a call short, since the garbage collector cannot interrupt it.
const maxBytesPerCall = 1 << 20

// These use recvfrom and sendmsg, which skip the file layer that read and write go through.

func readSocket(fd uintptr, p []byte) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(syscall.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(min(len(p), maxBytesPerCall)), 0, 0, 0)
	return max(int(n), 0), errno
}

func writeSocket(fd uintptr, first, second []byte) (int, syscall.Errno) {
	if len(second) == 0 || len(first) > maxBytesPerCall {
		n, _, errno := syscall.RawSyscall6(syscall.SYS_SENDTO, fd, uintptr(unsafe.Pointer(&first[0])), uintptr(min(len(first), maxBytesPerCall)), syscall.MSG_NOSIGNAL, 0, 0)
		return max(int(n), 0), errno
	}
	parts := [2]syscall.Iovec{{Base: &first[0]}, {Base: &second[0]}}
	parts[0].SetLen(len(first))
	parts[1].SetLen(min(len(second), maxBytesPerCall))
	message := syscall.Msghdr{Iov: &parts[0], Iovlen: 2}
	n, _, errno := syscall.RawSyscall(syscall.SYS_SENDMSG, fd, uintptr(unsafe.Pointer(&message)), syscall.MSG_NOSIGNAL)
	return max(int(n), 0), errno
}
