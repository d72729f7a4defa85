package rig

import "syscall"

// DieWithParent makes a child process receive SIGKILL when this process exits.
func DieWithParent(a *syscall.SysProcAttr) { a.Pdeathsig = syscall.SIGKILL }
