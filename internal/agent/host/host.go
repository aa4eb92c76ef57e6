// Package host is the agent's only way to the machine: files under a root
// directory, and commands, mounts and the host name through a System.
// That is what makes --root and --dry-run safe.
package host

import (
	"context"
	"fmt"
	"io"
	"net/netip"
)

// Host is a machine, or a directory that holds a machine's files. Its methods
// take absolute paths as that machine sees them.
type Host struct {
	// Root is the directory that stands for "/".
	Root string
	// System is nil for a directory. Then only its files are touched.
	System System
	// Plan, if set, receives a line for each change, and none is made.
	Plan io.Writer
	// Record, which needs Plan, also receives each change in full, even for a directory.
	Record func(Change)

	// coldplugged is set once AwaitColdplug has waited to the end.
	coldplugged bool
}

// System is what only a running machine can do.
type System interface {
	// Run runs a command and returns its standard output.
	Run(ctx context.Context, argv ...string) (string, error)
	// Exec is Run for a command that needs more than arguments.
	Exec(ctx context.Context, c Command) error
	// Mount makes m, unless something is mounted on its target already.
	Mount(m Mount) error
	// ReadVolume returns those of the named files that the file system on a block device has.
	ReadVolume(device string, names ...string) (map[string][]byte, error)
	SetHostname(name string) error
	// Interfaces lists the network interfaces that are up, except loopback, in the order of their indexes.
	Interfaces() ([]Interface, error)
}

// Interface is a network interface.
type Interface struct {
	Index, MTU int
	Name       string
	Addrs      []netip.Addr
}

// Mount is a mount to make.
type Mount struct {
	Source, Target string
	// Type is a file system type, or empty for a bind mount.
	Type string
	// Shared makes a bind mount recursive, and propagates later mounts and unmounts
	// under either path to the other. Without it, the mount is private.
	Shared   bool
	ReadOnly bool
}

func (m Mount) String() string {
	s := m.Source + " on " + m.Target
	switch {
	case m.Type != "":
		s += " type " + m.Type
	case m.Shared:
		s += " rbind,rshared"
	default:
		s += " bind"
	}
	if m.ReadOnly {
		s += ",ro"
	}
	return s
}

// Running reports whether the host is a running machine and not a directory.
func (h *Host) Running() bool { return h.System != nil }

// DryRun reports whether changes are only printed.
func (h *Host) DryRun() bool { return h.Plan != nil }

// Live reports whether commands really run: the host is neither a directory nor in a dry run.
func (h *Host) Live() bool { return h.Running() && !h.DryRun() }

// Recording reports whether changes are recorded, to be printed as a cloud-config.
func (h *Host) Recording() bool { return h.Record != nil }

// BootID returns the kernel's ID of the current boot.
func (h *Host) BootID() string { return h.Text("/proc/sys/kernel/random/boot_id") }

// Planned prints an action if this is a dry run, and reports whether it is. The caller then skips the action.
func (h *Host) Planned(format string, args ...any) bool {
	if h.DryRun() {
		fmt.Fprintf(h.Plan, "  "+format+"\n", args...)
	}
	return h.DryRun()
}

// Mount makes m, unless something is mounted on its target already.
func (h *Host) Mount(m Mount) error {
	h.recordMount(m)
	if !h.Running() || h.Planned("mount %s", m) {
		return nil
	}
	return h.System.Mount(m)
}

// SetHostname sets the kernel's host name.
func (h *Host) SetHostname(name string) error {
	h.record("", "hostname", name)
	if !h.Running() || h.Planned("set the host name to %s", name) {
		return nil
	}
	return h.System.SetHostname(name)
}
