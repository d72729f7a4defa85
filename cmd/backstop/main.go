// Command backstop delivers CloudEvents to HTTP subscribers, and keeps trying on
// a capped schedule until they arrive.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal starts a graceful shutdown. stop restores the default handler, so a
	// second signal terminates the process.
	context.AfterFunc(ctx, stop)
	os.Exit(runCommandLine(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
