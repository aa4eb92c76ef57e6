// Package files writes the files that a config lists, and checks that a sealed root can keep them.
package files

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/containerd"
	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/systemd"
	"github.com/nodebake/nodebake/internal/spec/sealed"
	"github.com/nodebake/nodebake/manifests"
)

// Write writes files, and replaces any link in the place of one. They may be secret, so only root can read one that has no mode.
func Write(ctx context.Context, h *host.Host, files []manifests.NodeFile) error {
	var resolved []string
	for _, file := range files {
		resolved = append(resolved, h.ResolveParent(file.Path))
	}
	// containerd has started beside the agent, and reads its settings only once.
	if slices.ContainsFunc(resolved, containerd.ReadsAtStart) {
		if err := containerd.Stop(ctx, h); err != nil {
			return err
		}
	}
	for i, file := range files {
		mode := fs.FileMode(0o600)
		if bits, set := file.Perm(); set {
			mode = host.FileMode(bits)
		}
		if err := h.WriteFile(file.Path, []byte(file.Content), mode); err != nil {
			return fmt.Errorf("files[%d]: %w", i, err)
		}
	}
	return systemd.ReloadFor(ctx, h, resolved)
}

// Destination is a file to be written.
type Destination struct {
	// Path is as the user gave it, and Resolved is where the content will be stored.
	Path, Resolved string
}

// CheckSealed rejects the files that a sealed node cannot write, or would lose when it reboots. root is nil for other nodes.
func CheckSealed(root *manifests.Sealed, files []Destination) error {
	if root == nil {
		return nil
	}
	var problems []string
	for _, f := range files {
		switch {
		case !sealed.CanWrite(f.Resolved, root.Writable):
			problems = append(problems, fmt.Sprintf("%q is on the read-only root", f.Path))
		case sealed.Guarded(f.Resolved):
			problems = append(problems, fmt.Sprintf("%q would be discarded at the next boot", f.Path))
		}
	}
	if problems == nil {
		return nil
	}
	return fault.New(fault.BadConfig, "this image is sealed: %s", strings.Join(problems, "; ")).
		WithHint("put such files in the recipe; or add a read-only directory to its disk.writable")
}
