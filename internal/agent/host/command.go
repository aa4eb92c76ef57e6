package host

import (
	"context"
	"io"
	"strings"
)

// Command is a command to run. Argv must hold no secret; Env and Stdin may.
type Command struct {
	Argv []string
	// Env adds to the agent's environment.
	Env            []string
	Stdin          []byte
	Stdout, Stderr io.Writer
	// Input, if set, is read instead of Stdin, and Dir is the working directory. A dry run records neither.
	Input io.Reader
	Dir   string
}

// Run runs a command that may change the machine. Arguments must hold no secret.
func (h *Host) Run(ctx context.Context, argv ...string) error {
	h.record("", argv...)
	if !h.Running() || h.Planned("run %s", strings.Join(argv, " ")) {
		return nil
	}
	_, err := h.System.Run(ctx, argv...)
	return err
}

// SettleUdev waits until udev has named the devices. If udev is stuck, those that it has found so far are all there is to use.
func (h *Host) SettleUdev(ctx context.Context) { _ = h.Run(ctx, "udevadm", "settle", "--timeout=60") }

// AwaitColdplug is SettleUdev for the devices that the machine started with. Only the first call that is not interrupted waits.
func (h *Host) AwaitColdplug(ctx context.Context) {
	if !h.coldplugged {
		h.SettleUdev(ctx)
		h.coldplugged = ctx.Err() == nil
	}
}

// Exec is Run for a command that needs more than arguments.
func (h *Host) Exec(ctx context.Context, c Command) error {
	h.recordChange(Change{Command: c})
	if !h.Running() || h.Planned("run %s", strings.Join(c.Argv, " ")) {
		return nil
	}
	return h.System.Exec(ctx, c)
}

// Interpreter parses a #! line as Linux does, so that a script can run from a noexec file system.
func Interpreter(script string) []string {
	first, _, _ := strings.Cut(script, "\n")
	line, named := strings.CutPrefix(first, "#!")
	if !named {
		return []string{"/bin/bash", "-e"}
	}
	line = strings.TrimSpace(line)
	if i := strings.IndexAny(line, " \t"); i >= 0 {
		return []string{line[:i], strings.TrimSpace(line[i:])}
	}
	return []string{line}
}
