package host

import (
	"fmt"
	"io/fs"
	"path"
)

// Change is one change to a machine: a file to write, or else a command that has the same effect.
type Change struct {
	// Path is what a file, link, directory, owner or removal is about. It is empty for any other command, and for a mount.
	Path string
	Data []byte
	Mode fs.FileMode
	// Command has no Argv for a file.
	Command Command
	// Unless is a command whose success says that the change is made already.
	Unless []string
	// MayFail marks a command whose failure stops nothing.
	MayFail bool
}

func (h *Host) record(name string, argv ...string) {
	h.recordChange(Change{Path: name, Command: Command{Argv: argv}})
}

func (h *Host) recordChange(c Change) {
	if h.Record != nil {
		h.Record(c)
	}
}

func (h *Host) recordLink(target, name string) {
	if h.Record != nil && !h.Exists(path.Dir(name)) {
		h.record(name, "mkdir", "-p", "--", path.Dir(name))
	}
	h.record(name, "ln", "-sfT", "--", target, name)
}

func (h *Host) recordOwner(name string, uid, gid int, mode fs.FileMode) {
	h.record(name, "chown", "--", fmt.Sprintf("%d:%d", uid, gid), name)
	h.record(name, "chmod", "--", Octal(mode), name)
}

func (h *Host) recordMount(m Mount) {
	kind, propagation := "--bind", "--make-private"
	if m.Type != "" {
		kind = "--types=" + m.Type
	}
	if m.Shared {
		kind, propagation = "--rbind", "--make-rshared"
	}
	argv := []string{"mount", kind, propagation}
	if m.ReadOnly {
		argv = append(argv, "--options=ro")
	}
	h.recordChange(Change{Command: Command{Argv: append(argv, m.Source, m.Target)}, Unless: []string{"mountpoint", "-q", m.Target}})
}
