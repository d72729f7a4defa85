//go:build !linux

package main

// fillDisk is nil, since only Linux can limit the files of another process.
var fillDisk func(pid int) error
