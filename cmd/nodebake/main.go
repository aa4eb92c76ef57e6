// Command nodebake bakes disk images for Kubernetes nodes.
package main

import (
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/nodebake/nodebake/cmd/nodebake/internal/completion"
	"github.com/nodebake/nodebake/internal/safeurl"
	"github.com/nodebake/nodebake/internal/version"
)

//go:generate go test -run TestReferenceIsCurrent -update

// heapGoal makes the garbage collector work harder before a very large image takes a gigabyte. It is a soft limit.
const heapGoal = 800 << 20

func main() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(heapGoal)
	}
	os.Exit(run())
}

func run() int {
	ctx, stop := interruptible()
	defer stop()

	parsed := false
	root := rootCommand()
	root.PersistentPreRun = func(*cobra.Command, []string) { parsed = true }
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if !parsed {
		err = usageErrorf("%v", err)
	}
	return reportError(ctx, os.Stderr, cmd, safeurl.Error(err, os.Args...))
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "nodebake",
		Short: "Bake immutable disk images for Kubernetes nodes",
		Long: `Bake immutable disk images for Kubernetes nodes.

Results go to standard output. Progress goes to standard error, as bars on a
terminal and as plain lines elsewhere.

The exit status is 0 on success, 1 if the command failed or was interrupted, and
2 for invalid usage or an invalid recipe. "scan" and "diff --exit-code" keep 1
for what they find.`,
		Example:       "  nodebake init\n  nodebake build\n  nodebake verify out/worker.raw --boot",
		Version:       version.Release(),
		SilenceUsage:  true,
		SilenceErrors: true,
		Annotations:   map[string]string{afterInterrupt: "earlier outputs are unchanged"},
	}
	const (
		rolledBack = "what this run had created in the cloud is deleted"
		unfinished = "run the same command again to finish"
	)
	root.AddCommand(
		initCommand(), validateCommand(), schemaCommand(), keygenCommand(),
		lockCommand(), buildCommand(), mirrorCommand(), doctorCommand(),
		verifyCommand(), inspectCommand(), scanCommand(), diffCommand(), nodeConfigCommand(),
		withInterruptNote(cacheCommand(), "the cache is intact"),
		withInterruptNote(publishCommand(), rolledBack),
		withInterruptNote(launchCommand(), rolledBack),
		withInterruptNote(imagesCommand(), unfinished),
		withInterruptNote(terminateCommand(), unfinished),
	)
	completion.Register(root, defaultLock)
	return root
}
