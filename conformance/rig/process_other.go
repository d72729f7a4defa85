//go:build !linux

package rig

import "syscall"

// DieWithParent does nothing: only Linux has a parent-death signal.
func DieWithParent(*syscall.SysProcAttr) {}
