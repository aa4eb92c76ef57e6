package cloudconfig

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"

	"github.com/nodebake/nodebake/internal/agent/account"
	"github.com/nodebake/nodebake/internal/agent/containerd"
	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/systemd"
)

// writeFiles applies write_files. Each file gets its whole content at once, so repeating it appends nothing twice.
func (d *document) writeFiles(ctx context.Context, h *host.Host, log *slog.Logger) error {
	var order []string
	final := map[string]file{}
	for _, f := range d.files {
		// cloud-init writes through a link.
		name, err := h.Resolve(f.Path)
		if err != nil {
			return fmt.Errorf("write_files: %s: %w", f.Path, err)
		}
		earlier, seen := final[name]
		if !seen {
			order = append(order, name)
		}
		if f.append && !seen {
			earlier.Content, err = originalContent(h, name)
			if err != nil {
				return fmt.Errorf("write_files: %s: %w", f.Path, err)
			}
		}
		if f.append {
			f.Content = slices.Concat(earlier.Content, f.Content)
		}
		final[name] = f
	}
	for _, name := range order {
		if err := writeFile(h, log, name, final[name]); err != nil {
			return fmt.Errorf("write_files: %s: %w", name, err)
		}
	}
	if err := systemd.ReloadFor(ctx, h, order); err != nil {
		return err
	}
	if !slices.ContainsFunc(order, containerd.ReadsAtStart) {
		return nil
	}
	// If there is runcmd, containerd is started just before that.
	if err := containerd.Stop(ctx, h); err != nil || len(d.runCmd) > 0 {
		return err
	}
	return containerd.Start(ctx, h)
}

// originalContent returns a file as the first run found it, of which it keeps a copy.
func originalContent(h *host.Host, name string) ([]byte, error) {
	saved := fmt.Sprintf("%s/before-%.8x", stateDir, sha256.Sum256([]byte(name)))
	if h.Exists(saved) {
		return h.ReadFile(saved)
	}
	data, err := h.ReadFile(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return data, h.WriteFile(saved, data, 0o600)
}

func writeFile(h *host.Host, log *slog.Logger, name string, f file) error {
	if f.owner == "" {
		return h.WriteFile(name, f.Content, host.FileMode(f.Mode))
	}
	uid, gid, err := account.LookupOwner(h, f.owner)
	if err != nil && h.Live() {
		return fault.New(fault.Account, "its owner: %w", err).WithHint("add the account to the cloud-config's users, or give a number")
	}
	if err != nil {
		log.Warn("a file stays root's, since this kind of run makes no accounts", "path", name, "error", err)
	}
	// The mode comes after the owner, so that the file is never setuid root by mistake.
	if err := h.WriteFile(name, f.Content, 0o600); err != nil {
		return err
	}
	return h.SetOwner(name, uid, gid, host.FileMode(f.Mode))
}
