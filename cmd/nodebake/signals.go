package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// interruptible returns a context that a signal cancels.
func interruptible() (context.Context, context.CancelFunc) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // nohup ignores it
		signals = append(signals, syscall.SIGHUP)
		survive(syscall.SIGHUP) // when a terminal closes, the shell and the kernel each send one
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the process at once
	return ctx, stop
}

// survive keeps a signal from ending the process. Unlike signal.Ignore, child processes do not inherit it.
func survive(s os.Signal) { signal.Notify(make(chan os.Signal, 1), s) }
