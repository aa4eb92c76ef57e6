package agent

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/spec/sealed"
)

// checkSealedFiles refuses, before anything is written, the files that a sealed node cannot write or would lose when it reboots.
func (a *agent) checkSealedFiles(context.Context) error {
	if a.manifest.Sealed == nil {
		return nil
	}
	var problems []string
	check := func(name, p string) {
		switch {
		case !sealed.CanWrite(p, a.manifest.Sealed.Writable):
			problems = append(problems, fmt.Sprintf("%q is on the read-only root", name))
		case sealed.Guarded(p):
			problems = append(problems, fmt.Sprintf("%q would be discarded at the next boot", name))
		}
	}
	for _, f := range a.config.Files {
		check(f.Path, a.placeOf(f.Path))
	}
	if a.input.cloud != nil {
		for _, f := range a.input.cloud.Files {
			// These are written through a link, where a node config's replace it. Writing reports one that cannot be followed.
			if p, err := a.Host.Resolve(f.Path); err == nil {
				check(f.Path, p)
			}
		}
	}
	if problems == nil {
		return nil
	}
	return fault.New(fault.BadConfig, "this image is sealed: %s", strings.Join(problems, "; ")).
		WithHint("put such files in the recipe; or add a read-only folder to its disk.writable")
}

// placeOf returns where a file of that name is stored, once the links among its folders are followed.
func (a *agent) placeOf(name string) string {
	name = path.Clean("/" + name)
	dir, err := a.Host.Resolve(path.Dir(name))
	if err != nil {
		return name
	}
	return path.Join(dir, path.Base(name))
}

// fitToSealed turns a clean-up into what a sealed node can do of it. No package can be
// purged: of its files, as of the others, those that can be deleted are, and the rest stay switched off.
func (a *agent) fitToSealed(plan cleanup) cleanup {
	names := plan.Paths
	for _, pkg := range plan.Packages {
		for _, list := range []string{pkg, pkg + ":" + a.manifest.Arch} {
			for line := range strings.Lines(a.Host.Text("/var/lib/dpkg/info/" + list + ".list")) {
				// A list has the folders that the package shares with others, too.
				if name := strings.TrimSpace(line); !a.Host.IsFolder(name) && !a.writesFile(name) {
					names = append(names, name)
				}
			}
		}
	}
	plan.Paths, plan.Packages = nil, nil
	for _, name := range names {
		p := a.placeOf(name)
		setting := strings.TrimPrefix(strings.TrimPrefix(p, "/usr/lib/"), "/usr/local/lib/")
		mask := "/etc/" + setting
		switch {
		case sealed.CanWrite(p, a.manifest.Sealed.Writable) && !sealed.Guarded(p):
			plan.Paths = append(plan.Paths, p)
		case slices.Contains([]string{"modprobe.d", "modules-load.d", "sysctl.d", "udev/rules.d"}, path.Dir(setting)):
			// A file of that name in /etc hides it as well, unless that goes too.
			if !a.Host.Exists(mask) || slices.Contains(names, mask) {
				plan.Masks = append(plan.Masks, mask)
			}
		}
	}
	return plan
}
