// Package containerd changes the settings of a node's containerd, and stops and starts it around
// those changes. The settings' format and their merge are in internal/spec/containerd.
package containerd

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/systemd"
	spec "github.com/nodebake/nodebake/internal/spec/containerd"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

const (
	unit    = "containerd.service"
	logHint = `read "journalctl -u containerd"`
)

// Stop comes before a change to containerd's proxy, trust or settings, so that a run that
// is killed in between leaves no daemon with the old ones. Starting kubelet starts it again.
func Stop(ctx context.Context, h *host.Host) error {
	if err := h.Run(ctx, "systemctl", "stop", unit); err != nil {
		return fault.Retryable(fault.Unit, "stop containerd: %w", err).WithHint(logHint)
	}
	return nil
}

// Start is for a step that needs containerd before kubelet has started.
func Start(ctx context.Context, h *host.Host) error {
	if err := h.Run(ctx, "systemctl", "start", unit); err != nil {
		return fault.Retryable(fault.Unit, "containerd did not start: %w", err).WithHint(logHint)
	}
	return nil
}

// ReadsAtStart reports whether containerd must restart to see the file at a clean path.
func ReadsAtStart(name string) bool {
	return strings.HasPrefix(name, "/etc/containerd/") || name == paths.ProxyEnv || systemd.UnitOf(name) == unit
}

// WriteFile writes a file that containerd reads only as it starts. If the content changes, it stops containerd first.
func WriteFile(ctx context.Context, h *host.Host, name string, data []byte, mode fs.FileMode) error {
	if old, err := h.ReadFile(name); err == nil && bytes.Equal(old, data) {
		return nil
	}
	if err := Stop(ctx, h); err != nil {
		return err
	}
	return h.WriteFile(name, data, mode)
}

// RemoveFile removes such a file. If it exists, it stops containerd first.
func RemoveFile(ctx context.Context, h *host.Host, name string) error {
	if !h.Exists(name) {
		return nil
	}
	if err := Stop(ctx, h); err != nil {
		return err
	}
	return h.RemoveAll(name)
}

// Validate names the file that would keep containerd from starting. kubelet would only time out.
func Validate(ctx context.Context, h *host.Host) error {
	if err := spec.Check(ctx, h, h.System.Run); err != nil {
		return fault.New(fault.BadConfig, "%w", err).
			WithHint("correct that file where it comes from: the node config's files or hooks, or the recipe")
	}
	// A bundle of release 0.1.0 has no baked defaults, and a unit that does not
	// merge. On containerd 1.7 the logins would replace all of CRI's settings.
	if h.Exists(spec.DefaultsPath) || !h.Exists(spec.LoginsPath) {
		return nil
	}
	if err := Stop(ctx, h); err != nil {
		return err
	}
	_, err := spec.Apply(ctx, h, h.System.Run)
	return err
}

// Explain adds what is wrong with containerd's configuration, if anything, to err.
// It is for the user's commands, which may write that configuration and then fail because of it.
func Explain(ctx context.Context, h *host.Host, err error) error {
	if ctx.Err() != nil || !h.Live() {
		return err
	}
	if cause := spec.Check(ctx, h, h.System.Run); cause != nil {
		return fmt.Errorf("%w; containerd cannot start: %w", err, cause)
	}
	return err
}
