// Command nodebake-agent turns a booted nodebake image into a Kubernetes node.
// It is also the initramfs's /init.
package main

//go:generate go test -run TestReferenceIsCurrent -update

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/initrd"
	"github.com/nodebake/nodebake/internal/safeurl"
	"github.com/nodebake/nodebake/internal/spec/status"
)

// commands has every command, in the order of the help.
var commands = []command{
	runCommand, installCommand, statusCommand, checkCommand, logsCommand,
	watchdogCommand, baselineCommand, cleanupCommand, routesCommand, nameNICsCommand, containerdConfigCommand, kubeletFlagsCommand,
	ebsDiskNameCommand, gceDiskNameCommand, tokenCommand, cloudInitStatusCommand, versionCommand,
}

func main() {
	if initrd.Active() {
		initrd.Main()
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := execute(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

// execute runs a command line and returns its exit code.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	if len(args) == 0 {
		writeOverview(stderr)
		return int(fault.Usage)
	}
	err := dispatch(ctx, args[0], invocation{args: args[1:], stdout: stdout, stderr: stderr})
	return reportError(stderr, err, args)
}

func dispatch(ctx context.Context, name string, in invocation) error {
	switch name {
	case "help", "--help", "-h":
		writeOverview(in.stdout)
		return nil
	case "--version":
		name = versionCommand.name
	}
	c, ok := findCommand(name)
	if !ok {
		return fault.New(fault.Usage, "there is no command %q", name).WithHint(`see "nodebake-agent --help"`)
	}
	return c.execute(ctx, in)
}

func findCommand(name string) (command, bool) {
	for _, c := range commands {
		if c.name == name {
			return c, true
		}
	}
	return command{}, false
}

// exitCode is the error of a command that has already printed its result.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// reportError prints an error without the secrets of any URL among args, and returns its exit code.
func reportError(stderr io.Writer, err error, args []string) int {
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	if failure, ok := errors.AsType[*status.Failure](err); ok {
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
