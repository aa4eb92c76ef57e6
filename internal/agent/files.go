package agent

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
)

// writeFiles writes the config's files. They may be secret, so only root reads one that has no mode.
func (a *agent) writeFiles(ctx context.Context) error {
	var places []string
	for _, file := range a.config.Files {
		places = append(places, a.placeOf(file.Path))
	}
	// containerd has started beside the agent, and reads its settings only once.
	if slices.ContainsFunc(places, isContainerdFile) {
		if err := a.stopContainerd(ctx); err != nil {
			return err
		}
	}
	for i, file := range a.config.Files {
		mode := fs.FileMode(0o600)
		if bits, set := file.Perm(); set {
			mode = fileMode(bits)
		}
		if err := a.Host.WriteFile(file.Path, []byte(file.Content), mode); err != nil {
			return fmt.Errorf("files[%d]: %w", i, err)
		}
	}
	if slices.ContainsFunc(places, isUnitFile) {
		return a.reloadUnits(ctx)
	}
	return nil
}

func (a *agent) reloadUnits(ctx context.Context) error {
	if err := a.Host.Run(ctx, "systemctl", "daemon-reload"); err != nil {
		return fault.Retryable(fault.Unit, "reload the units: %w", err)
	}
	return nil
}

// unitDirs are where administrators and packages put system units.
var unitDirs = []string{"/etc/systemd/system/", "/run/systemd/system/", "/usr/local/lib/systemd/system/", "/usr/lib/systemd/system/", "/lib/systemd/system/"}

// unitEntry returns the entry of a unit directory that is, or holds, the file at a clean path.
func unitEntry(name string) string {
	for _, dir := range unitDirs {
		if rest, ok := strings.CutPrefix(name, dir); ok {
			entry, _, _ := strings.Cut(rest, "/")
			return entry
		}
	}
	return ""
}

func isUnitFile(name string) bool { return unitEntry(name) != "" }

// isContainerdFile reports whether containerd must restart to see the file at a clean path.
func isContainerdFile(name string) bool {
	return strings.HasPrefix(name, "/etc/containerd/") || name == proxyEnvFile || strings.TrimSuffix(unitEntry(name), ".d") == "containerd.service"
}

// fileMode converts Unix permission bits; Go keeps the top three elsewhere.
func fileMode(bits uint32) fs.FileMode {
	mode := fs.FileMode(bits) & fs.ModePerm
	for bit, flag := range map[uint32]fs.FileMode{0o4000: fs.ModeSetuid, 0o2000: fs.ModeSetgid, 0o1000: fs.ModeSticky} {
		if bits&bit != 0 {
			mode |= flag
		}
	}
	return mode
}
