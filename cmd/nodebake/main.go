// Command nodebake bakes disk images for Kubernetes nodes.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/internal/safeurl"
	"github.com/nodebake/nodebake/internal/usage"
	"github.com/nodebake/nodebake/internal/version"
	"github.com/nodebake/nodebake/manifests"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

// heapGoal makes the collector work harder before a very large image takes a gigabyte. It is no hard limit.
const heapGoal = 800 << 20

func main() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(heapGoal)
	}
	os.Exit(run())
}

// interruptible returns the context that a signal ends.
func interruptible() (context.Context, context.CancelFunc) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
		survive(syscall.SIGHUP) // when a terminal closes, the shell and the kernel each send one
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the program at once
	return ctx, stop
}

// survive keeps a signal from ending the program. Child processes would inherit signal.Ignore.
func survive(s os.Signal) { signal.Notify(make(chan os.Signal, 1), s) }

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "nodebake",
		Short:         "Bake immutable disk images for Kubernetes nodes",
		Example:       "  nodebake init\n  nodebake build\n  nodebake verify out/worker.raw --boot",
		Version:       version.Release(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(initCommand(), validateCommand(), lockCommand(), buildCommand(), verifyCommand(), nodeConfigCommand(),
		publishCommand(), launchCommand())
	root.AddCommand(inspectCommand(), diffCommand(), keygenCommand())
	root.AddCommand(mirrorCommand(), cacheCommand(), doctorCommand())
	root.AddCommand(schemaCommand())
	addCompletion(root)
	return root
}

func run() int {
	ctx, stop := interruptible()
	defer stop()

	started := false
	root := rootCommand()
	// This runs once cobra has accepted the command line.
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	cmd, err := root.ExecuteContextC(ctx)
	err = safeurl.Error(err, os.Args...)

	_, badDocument := errors.AsType[*manifests.ValidationError](err)
	_, badUsage := errors.AsType[*usage.Error](err)
	_, leftovers := errors.AsType[*publish.LeftoverError](err)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errDiffer):
		return exitFailed
	case leftovers:
	case ctx.Err() != nil && cmd.HasParent() && cmd.Parent().Name() == cacheCommandName:
		fmt.Fprintf(os.Stderr, "nodebake: interrupted (%v); the cache is sound\n", context.Cause(ctx))
		return exitFailed
	case ctx.Err() != nil && cmd.Parent() != root:
		fmt.Fprintf(os.Stderr, "nodebake: interrupted (%v); what this run had made in the cloud is removed\n", context.Cause(ctx))
		return exitFailed
	case ctx.Err() != nil:
		fmt.Fprintf(os.Stderr, "nodebake: interrupted (%v); earlier outputs are unchanged\n", context.Cause(ctx))
		return exitFailed
	case badDocument:
		fmt.Fprintln(os.Stderr, err)
		return exitUsage
	case badUsage || !started:
		fmt.Fprintf(os.Stderr, "nodebake: %v\nRun \"%s --help\" for usage.\n", err, cmd.CommandPath())
		return exitUsage
	}
	fmt.Fprintln(os.Stderr, "nodebake:", err)
	return exitFailed
}

func usageErrorf(format string, args ...any) error {
	return &usage.Error{Message: fmt.Sprintf(format, args...)}
}
