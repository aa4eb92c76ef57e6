// Command nodebake-agent turns a booted nodebake image into a Kubernetes node.
// It is also the initramfs's /init.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/status"
	"github.com/nodebake/nodebake/internal/initrd"
	"github.com/nodebake/nodebake/internal/safeurl"
	"github.com/nodebake/nodebake/internal/version"
)

const usage = `Usage: nodebake-agent COMMAND [FLAGS]

  run                provision this machine or, once that is done, restore what a reboot loses
  install            put a bundle on this Debian or Ubuntu machine
  status             show how far provisioning has come
  check              show how this node's files have drifted from its image
  logs               pack logs and state, without secrets, into an archive
  watchdog           restart containerd or kubelet when it hangs; a unit runs this
  cleanup            remove what provisioning found unneeded; a unit runs this
  routes             keep GCE's load-balancer addresses routed to this machine; a unit runs this
  containerd-config  merge containerd's configuration files; its unit runs this
  kubelet-flags      fit the image's flags for kubelet to kubeadm's; its unit runs this
  version            print the agent's release

"nodebake-agent COMMAND --help" lists a command's flags.
`

func main() {
	if initrd.Active() {
		initrd.Main()
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := execute(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

// exitCode is the error of a command that has said all there is to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	if len(args) == 0 {
		fmt.Fprint(stderr, usage)
		return int(fault.Usage)
	}
	var err error
	switch args[0] {
	case "run":
		err = runCommand(ctx, args[1:], stdout, stderr)
	case "install":
		err = installCommand(ctx, args[1:], stdout)
	case "status":
		err = statusCommand(ctx, args[1:], stdout)
	case "check":
		err = checkCommand(ctx, args[1:], stdout)
	case "routes":
		err = routesCommand(ctx, args[1:], stdout)
	case "logs":
		err = logsCommand(ctx, args[1:], stdout)
	case "watchdog":
		err = watchdogCommand(ctx, args[1:], stdout)
	case "cleanup":
		err = cleanupCommand(ctx, args[1:], stdout)
	case "containerd-config":
		err = containerdConfigCommand(ctx, args[1:], stdout)
	case "kubelet-flags":
		err = kubeletFlagsCommand(ctx, args[1:], stdout)
	case "version", "--version":
		fmt.Fprintln(stdout, "nodebake-agent", version.Release())
	case "help", "--help", "-h":
		fmt.Fprint(stdout, usage, examples(""))
	default:
		err = fault.New(fault.Usage, "there is no command %q", args[0]).WithHint("see \"nodebake-agent --help\"")
	}
	return report(stderr, err, args)
}

func report(stderr io.Writer, err error, args []string) int {
	var code exitCode
	var failure *status.Failure
	switch {
	case err == nil:
		return 0
	case errors.As(err, &code):
		return int(code)
	case errors.As(err, &failure):
		fmt.Fprintln(stderr, failure)
		return failure.ExitCode
	}
	f := fault.From(err)
	fmt.Fprintln(stderr, "nodebake-agent:", safeurl.Error(f, args...))
	if f.Hint != "" {
		fmt.Fprintln(stderr, "hint:", f.Hint)
	}
	return int(f.Code)
}

func parseFlags(flags *flag.FlagSet, args []string, stdout io.Writer) error {
	flags.SetOutput(io.Discard)
	err := flags.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprintf(stdout, "Usage: nodebake-agent %s [FLAGS]\n\n", flags.Name())
		flags.VisitAll(func(f *flag.Flag) {
			value, text := flag.UnquoteUsage(f)
			fmt.Fprintf(stdout, "  --%-18s %s\n", f.Name+" "+value, text)
		})
		fmt.Fprint(stdout, examples(flags.Name()))
		return exitCode(0)
	}
	if err == nil && flags.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if err != nil {
		return fault.New(fault.Usage, "%w", err).WithHint("see \"nodebake-agent " + flags.Name() + " --help\"")
	}
	// An unset shell variable must not turn a run on a folder into one on this machine.
	flags.Visit(func(f *flag.Flag) {
		if f.Value.String() == "" {
			err = fault.New(fault.Usage, "--%s is empty", f.Name)
		}
	})
	return err
}
