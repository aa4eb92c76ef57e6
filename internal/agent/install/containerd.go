package install

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"path"

	"github.com/pelletier/go-toml/v2"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/internal/spec/containerd"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

const (
	// containerdRoot is the default directory of containerd's store.
	containerdRoot = "/var/lib/containerd"
	// containerdBackupPath has the config that the machine had before its first bundle.
	containerdBackupPath = containerd.ConfigPath + ".before-nodebake"
)

// backUpContainerdConfig saves the machine's config before the bundle's replaces it.
// It fails if the new config would cut containerd off from its existing store.
func backUpContainerdConfig(h *host.Host, replacement []byte) error {
	existing, _ := h.ReadFile(containerd.ConfigPath)
	if len(existing) == 0 || bytes.Equal(existing, replacement) {
		return nil
	}
	if oldRoot, newRoot := storeRoot(existing), storeRoot(replacement); oldRoot != newRoot {
		return fault.New(fault.Unfit, "%s keeps containerd's store in %s, and the bundle's config in %s",
			containerd.ConfigPath, oldRoot, newRoot).WithHint("mount or link the store at " + newRoot + ", and remove root from that file")
	}
	if h.Exists(containerdBackupPath) {
		return nil
	}
	return h.WriteFile(containerdBackupPath, existing, 0o600)
}

func storeRoot(config []byte) string {
	var c struct{ Root string }
	_ = toml.Unmarshal(config, &c) // containerd cannot have started with a config that is not TOML
	return path.Clean(cmp.Or(c.Root, containerdRoot))
}

// restartContainerd applies the new units, kernel settings, binary and config. Running containers survive it.
func restartContainerd(ctx context.Context, h *host.Host, log *slog.Logger) error {
	if err := systemctl(ctx, h, "daemon-reload"); err != nil {
		return err
	}
	// One bad line fails either unit, even in the machine's own files.
	if err := systemctl(ctx, h, "restart", "systemd-modules-load.service", "systemd-sysctl.service"); err != nil {
		log.Warn("not every kernel module and setting is applied", "error", err)
	}
	// Check first, so that a bad config leaves the machine's containerd running.
	if err := containerd.Check(ctx, h, h.System.Run); err != nil {
		return fault.New(fault.Install, "%w", err).WithHint("correct or remove that file, and run the install again")
	}
	if err := h.Run(ctx, "systemctl", "restart", "containerd.service"); err != nil {
		return fault.New(fault.Unit, "containerd did not start: %w", err).WithHint(`read "journalctl -u containerd"`)
	}
	return nil
}

// importImages consumes the rest of the archive. It goes through containerd, which adds to whatever its store holds.
func importImages(ctx context.Context, h *host.Host, exec ExecFunc, a *archive, log *slog.Logger) error {
	manifest := a.Index.Manifest
	ctrImages := func(c host.Command) error {
		// Asking for the warnings would give containerd a UUID, which every copy of the machine would share.
		c.Env = []string{"CONTAINERD_SUPPRESS_DEPRECATION_WARNINGS=true"}
		ctr := []string{findFile(h, "ctr", binaryDirs), "--address", paths.ContainerdSocket, "--namespace", "k8s.io", "images"}
		c.Argv = append(ctr, c.Argv...)
		return exec(ctx, "ctr", c)
	}
	log.Info("importing images", "images", len(manifest.Images))
	for _, member := range []string{bundle.ImagesMember, bundle.KeptImagesMember} {
		// With --local, 1.7 and 2.x behave alike, and keep the images' names as they are written.
		args := []string{"import", "--local", "--platform", "linux/" + manifest.Arch, "--snapshotter", "overlayfs"}
		if member == bundle.ImagesMember {
			args = append(args, "--discard-unpacked-layers")
		}
		args = append(args, "-")
		if err := a.each(member, func(string) error { return ctrImages(host.Command{Argv: args, Input: a}) }); err != nil {
			return err
		}
	}
	if a.member != nil {
		return fault.New(fault.Bundle, "this agent does not know the bundle's member %s", a.member.Name).
			WithHint("use the agent that the bundle holds")
	}
	for _, image := range manifest.Images {
		if !image.Pinned {
			continue
		}
		for _, name := range image.Names() {
			if err := ctrImages(host.Command{Argv: []string{"label", name, "io.cri-containerd.pinned=pinned"}}); err != nil {
				return err
			}
		}
	}
	return nil
}
