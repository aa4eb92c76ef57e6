// Package host is the agent's only way to the machine: files under a root
// folder, and commands, mounts and the host name through a System.
package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// System is what only a running machine can do.
type System interface {
	// Run runs a program and returns its standard output.
	Run(ctx context.Context, argv ...string) (string, error)
	// Exec is Run for a program that needs more than arguments.
	Exec(ctx context.Context, c Command) error
	// Mount makes m, unless something is mounted on its target already.
	Mount(m Mount) error
	// ReadVolume returns those of the named files that the file system on a block device has.
	ReadVolume(device string, names ...string) (map[string][]byte, error)
	SetHostname(name string) error
	// Interfaces lists the network interfaces that are up, but for loopback, by rising index.
	Interfaces() ([]Interface, error)
}

// Mount is a mount to make.
type Mount struct {
	Source, Target string
	// Type is a file system type, or empty for a bind mount.
	Type string
	// Shared makes a bind mount recursive, and passes later mounts and unmounts
	// under either path on to the other. Without it, none are passed.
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

// Interface is a network interface.
type Interface struct {
	Index, MTU int
	Name       string
	Addrs      []netip.Addr
}

// Host is a machine, or a folder that holds a machine's files. Its methods
// take absolute paths as that machine sees them.
type Host struct {
	// Root is the folder that stands for "/".
	Root string
	// System is nil for a folder. Then nothing but its files is touched.
	System System
	// Plan, if set, receives a line for each change, and none is made.
	Plan io.Writer
	// Record, which needs Plan, also receives each change in full, even for a folder.
	Record func(Change)
}

// Running reports whether there is a running machine to look at.
func (h *Host) Running() bool { return h.System != nil }

// DryRun reports whether changes are only printed.
func (h *Host) DryRun() bool { return h.Plan != nil }

// Live reports whether commands really run: the host is neither a directory nor in a dry run.
func (h *Host) Live() bool { return h.Running() && !h.DryRun() }

// Recording reports whether changes are recorded, to be printed as a cloud-config.
func (h *Host) Recording() bool { return h.Record != nil }

// BootID returns the kernel's ID of the current boot.
func (h *Host) BootID() string { return h.Text("/proc/sys/kernel/random/boot_id") }

func (h *Host) planned(format string, args ...any) bool {
	if h.DryRun() {
		fmt.Fprintf(h.Plan, "  "+format+"\n", args...)
	}
	return h.DryRun()
}

// Run runs a program that may change the machine. Arguments must hold no secret.
func (h *Host) Run(ctx context.Context, argv ...string) error {
	h.record("", argv...)
	if !h.Running() || h.planned("run %s", strings.Join(argv, " ")) {
		return nil
	}
	_, err := h.System.Run(ctx, argv...)
	return err
}

// Mount makes m, unless something is mounted on its target already.
func (h *Host) Mount(m Mount) error {
	h.recordMount(m)
	if !h.Running() || h.planned("mount %s", m) {
		return nil
	}
	return h.System.Mount(m)
}

// SetHostname sets the kernel's host name.
func (h *Host) SetHostname(name string) error {
	h.record("", "hostname", name)
	if !h.Running() || h.planned("set the host name to %s", name) {
		return nil
	}
	return h.System.SetHostname(name)
}

// ReadFile returns a file's content.
func (h *Host) ReadFile(name string) ([]byte, error) {
	real, err := h.resolve(name)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(real)
}

// Text returns a file's content without surrounding space, or "" if it cannot be read.
func (h *Host) Text(name string) string {
	data, _ := h.ReadFile(name)
	return strings.TrimSpace(string(data))
}

// Exists reports whether name leads to something. A dangling link does not.
func (h *Host) Exists(name string) bool {
	real, err := h.resolve(name)
	if err == nil {
		_, err = os.Lstat(real)
	}
	return err == nil
}

// WriteFile replaces a file, or a link in its place, atomically. It makes missing folders.
func (h *Host) WriteFile(name string, data []byte, mode fs.FileMode) error {
	h.recordChange(Change{Path: name, Data: data, Mode: mode})
	if h.planned("write %s (%04o, %d bytes)", name, mode.Perm(), len(data)) {
		return nil
	}
	real, err := h.prepare(name)
	if err != nil {
		return err
	}
	return replace(real, data, mode)
}

// Symlink atomically makes name a link to target. It makes missing folders.
func (h *Host) Symlink(target, name string) error {
	h.recordLink(target, name)
	if h.planned("link %s to %s", name, target) {
		return nil
	}
	real, err := h.prepare(name)
	if err != nil {
		return err
	}
	if old, _ := os.Readlink(real); old == target {
		return nil
	}
	temp := tempName(real)
	_ = os.Remove(temp) // a killed run may have left it
	if err := os.Symlink(target, temp); err != nil {
		return err
	}
	if err := os.Rename(temp, real); err != nil {
		_ = os.Remove(temp)
		return err
	}
	return nil
}

// MkdirAll makes a folder and its parents.
func (h *Host) MkdirAll(name string) error {
	if h.Exists(name) {
		return nil
	}
	if h.record("", "mkdir", "-p", "--", name); h.planned("make %s/", name) {
		return nil
	}
	real, err := h.resolve(name)
	if err != nil {
		return err
	}
	return os.MkdirAll(real, 0o755)
}

// prepare makes name's folder and returns the real path of name itself, not of what it links to.
func (h *Host) prepare(name string) (string, error) {
	name = path.Clean("/" + name)
	dir, err := h.resolve(path.Dir(name))
	if err == nil {
		err = os.MkdirAll(dir, 0o755)
	}
	return filepath.Join(dir, path.Base(name)), err
}

// resolve follows name's links as if Root were "/", so that none leads out of
// it. os.Root will not do: it refuses the absolute links that every image has.
func (h *Host) resolve(name string) (string, error) {
	const maxLinks = 40 // as in Linux
	done, todo := "/", strings.Split(name, "/")
	for links := 0; len(todo) > 0; {
		next := path.Join(done, todo[0])
		todo = todo[1:]
		target, err := os.Readlink(filepath.Join(h.Root, next))
		if err != nil {
			done = next
			continue
		}
		if links++; links > maxLinks {
			return "", &fs.PathError{Op: "resolve", Path: name, Err: errors.New("too many levels of symbolic links")}
		}
		if path.IsAbs(target) {
			done = "/"
		}
		todo = append(strings.Split(target, "/"), todo...)
	}
	return filepath.Join(h.Root, done), nil
}
