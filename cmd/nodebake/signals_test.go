package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodebake/nodebake/builder"
	"github.com/nodebake/nodebake/builder/publish"
)

// losesTerminal is a program that starts as a cloud's command does, and is then hung up on and terminated.
func losesTerminal() {
	ctx, stop := interruptible()
	common := publish.Common{RetryFor: time.Minute}
	if _, err := new(cloudFlags).start(&cobra.Command{}, &common); err != nil {
		panic(err)
	}
	_ = syscall.Kill(os.Getpid(), syscall.SIGHUP)
	if os.Args[1] == "terminate" {
		_ = syscall.Kill(os.Getpid(), syscall.SIGTERM)
	}
	<-ctx.Done()
	stop()
	_ = syscall.Kill(os.Getpid(), syscall.SIGHUP)
	common.Progress(builder.Event{Task: "remove the snapshot", State: builder.Running})
	fmt.Print("cleaned up after: ", context.Cause(ctx))
}

func TestCleanUpOutlivesTheTerminal(t *testing.T) {
	// If the tests run under nohup, this keeps the child from inheriting that.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	for want, args := range map[string][]string{
		"hangup":     {"loses-terminal", "wait"},
		"terminated": {"nohup", "loses-terminal", "terminate"},
	} {
		reader, unread, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		reader.Close()
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Stderr = unread
		out, err := cmd.Output()
		unread.Close()
		want = "cleaned up after: " + want + " signal received"
		if err != nil || string(out) != want {
			t.Errorf("%v: got %q and the error %v, want %q", args, out, err, want)
		}
	}
}
