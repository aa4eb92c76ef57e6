package debian

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/internal/build/tree"
)

// standIn wraps commands that assume a running server.
//
//go:embed standin.sh
var standIn []byte

const (
	standInPath = sandbox.HostDir + "/standin.sh"
	// standInHome is where standin.sh keeps the real programs. Each of its stubs names that directory.
	standInHome = "/usr/lib/nodebake-standin"
	maxStubSize = 128
)

// StandInFiles returns what sandbox.Options.Files needs for the stand-ins. See standin.sh.
func StandInFiles() map[string][]byte { return map[string][]byte{standInPath: standIn} }

// InstallStandIns replaces the programs in a sandbox that need a running machine.
func InstallStandIns(ctx context.Context, box *sandbox.Sandbox, env []string) error {
	_, err := runStandIn(ctx, box, "install", env)
	return err
}

// DpkgWithStandIns returns the command that runs dpkg with the stand-ins in place for its scripts.
func DpkgWithStandIns(dpkg string) []string { return []string{"/bin/bash", standInPath, dpkg} }

// WithStandIns returns the arguments that run a command after InstallStandIns.
func WithStandIns(args ...string) []string {
	return slices.Concat([]string{"/bin/bash", standInPath, "exec"}, args)
}

// ChangesWithoutStandIns undoes InstallStandIns, and adds to out what has changed in a sandbox of view.
func ChangesWithoutStandIns(ctx context.Context, box *sandbox.Sandbox, view *tree.View, out *tree.Builder) error {
	restored, err := runStandIn(ctx, box, "remove", nil)
	if err != nil {
		return err
	}
	if err := box.Changes(ctx, out); err != nil {
		return err
	}
	// To the sandbox, a file that was moved away and back has changed.
	for name := range strings.SplitSeq(strings.TrimSpace(restored), "\n") {
		if isSameFile(view.Stat(name), out.Find(name)) {
			out.Remove(name)
		}
	}
	return nil
}

func isSameFile(a, b *tree.Entry) bool {
	return a != nil && b != nil && a.Type == b.Type && a.SHA256 == b.SHA256 && a.Mode == b.Mode && a.UID == b.UID && a.GID == b.GID &&
		b.LinkID == 0 && reflect.DeepEqual(a.Xattrs, b.Xattrs)
}

// NoStandIns rejects changes that have a copy of a stand-in, which would not work on a node.
func NoStandIns(changes *tree.Tree) error {
	for _, e := range changes.Entries {
		if e.Type != tree.File || e.Size > maxStubSize || e.Mode&0o111 == 0 {
			continue
		}
		content, err := e.ReadAll()
		if err != nil {
			return err
		}
		if bytes.Contains(content, []byte(standInHome)) {
			return fmt.Errorf("%s is a copy of a stand-in that works only during the build; make it a symlink to the program instead", e.Path)
		}
	}
	return nil
}

func runStandIn(ctx context.Context, box *sandbox.Sandbox, action string, env []string) (string, error) {
	var output strings.Builder
	cmd := sandbox.Command{Args: []string{"/bin/bash", standInPath, action}, Env: env, Shortcuts: true}
	if err := box.Run(ctx, cmd, &output); err != nil {
		return "", fmt.Errorf("%s the stand-ins for systemctl and other programs in %s: %w\n%s", action, standInHome, err, output.String())
	}
	return output.String(), nil
}
