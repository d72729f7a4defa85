package main

import "golang.org/x/sys/unix"

// fillDisk makes every write to a file fail for one process, as on a full disk,
// and needs neither privileges nor a file system of its own.
var fillDisk = func(pid int) error {
	return unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{}, nil)
}
